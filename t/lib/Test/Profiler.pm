package Test::Profiler;

# Test::Nginx::Socket with the defaults that every file in t/ shares: the module from $BUILD, two
# workers on loopback, the profiler at /profiler, and a failure on any alert in the log.

use strict;
use warnings;
use File::Spec;

BEGIN {
    ## no critic (RequireLocalizedPunctuationVars): Test::Nginx reads its settings as it loads.
    $ENV{TEST_NGINX_LOAD_MODULES} //=
      File::Spec->rel2abs( ( $ENV{BUILD} // 'build' ) . '/ngx_http_profiler_module.so' );
    $ENV{TEST_NGINX_CLIENT_PORT}  //= $ENV{TEST_NGINX_PORT} // 1984;
    $ENV{TEST_NGINX_SERVER_PORT}  //= "127.0.0.1:$ENV{TEST_NGINX_CLIENT_PORT}";
}

use Test::Nginx::Socket -Base;

master_on();
workers(2);
log_level('info');
no_long_string();

add_block_preprocessor(
    sub {
        my $block = shift;
        if ( !defined $block->config ) {
            $block->set_value( config => 'location /profiler { profiler on; }' );
        }
        if ( !defined $block->no_error_log ) {
            $block->set_value( no_error_log => "[alert]\n[crit]" );
        }
        if ( !defined $block->timeout ) {
            $block->set_value( timeout => 20 );
        }
    }
);

1;
