root: true
extends: eslint:recommended
env:
  browser: true
  es6: true
parserOptions:
  ecmaVersion: 2020
  ecmaFeatures:
    impliedStrict: true
rules:
  # A page's files share one scope, which only tsc sees whole.
  no-undef: "off"
  no-unused-vars: [error, { vars: local }]

  curly: error
  eqeqeq: error
  max-len: [error, 100]
  no-eval: error
  no-implied-eval: error
  no-new-func: error
  no-shadow: error
  no-var: error
  prefer-const: error
  quotes: [error, double, { avoidEscape: true }]
  semi: error
  no-restricted-syntax:
    - error
    - selector: Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]
      message: Names come from binaries and configuration. Use element() or setText().
