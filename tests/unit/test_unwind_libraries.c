/* Samples the libraries in which servers spend their time: hand-written assembly and JIT code. */
#define PCRE2_CODE_UNIT_WIDTH 8

#include <dlfcn.h>
#include <openssl/ssl.h>
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "support/stacks.h"
#include "support/unit.h"

#define SAMPLES 3000

static unsigned char input[16384];
static unsigned char output[2 * sizeof(input)];
static void (*volatile workload)(void);
static struct {
    unsigned complete;
    unsigned in_jit;
    unsigned wrong; /* complete, but without the frames that must be there */
} seen;
static prof_frame jit_marker = PROF_FRAME_JIT;
static const char *jit_caller; /* part of the path of the object that enters JIT code */

NOT_INLINED static void run_workload(void)
{
    workload();
    KEEP_FRAME();
}

static void count_sample(const test_stack *stack)
{
    bool in_jit = false;
    bool in_workload = false;
    bool in_runner = false;

    for (size_t i = 0; i + 1 < stack->depth; i++) {
        if (stack->frames[i] == jit_marker) {
            const char *caller = stacks_object_of(stack->frames[i + 1])->path;

            in_jit = true;
            seen.wrong += jit_caller == NULL ||
                          (stacks_is_complete(stack) && strstr(caller, jit_caller) == NULL);
        }
        if (stacks_frame_is_in(stack->frames[i], workload)) {
            in_workload = true;
            in_runner = stacks_frame_is_in(stack->frames[i + 1], run_workload);
        }
    }
    seen.in_jit += in_jit;
    if (stacks_is_complete(stack)) {
        seen.complete++;
        seen.wrong += (in_jit || in_workload) && !in_runner;
    } else if (getenv("SHOW_INCOMPLETE") != NULL) {
        stacks_print(stack);
    }
}

static void expect_complete_stacks(const char *name, void (*work)(void))
{
    memset(&seen, 0, sizeof(seen));
    workload = work;
    work();
    stacks_sample(run_workload, count_sample, SAMPLES);
    print_message("%s: %u of %u complete, %u in JIT code\n", name, seen.complete, SAMPLES,
                  seen.in_jit);
    assert_int_equal(seen.wrong, 0);
    assert_in_range(seen.complete, SAMPLES * 99 / 100, SAMPLES);
}

static SSL_CTX *tls;

static void shake_hands(void)
{
    SSL *client = SSL_new(tls);
    SSL *server = SSL_new(tls);
    BIO *ends[2];
    int finished = 0;

    BIO_new_bio_pair(&ends[0], 0, &ends[1], 0);
    SSL_set_bio(client, ends[0], ends[0]);
    SSL_set_bio(server, ends[1], ends[1]);
    for (int round = 0; round < 4 && finished < 2; round++) {
        finished = SSL_connect(client) == 1;
        finished += SSL_accept(server) == 1;
    }
    SSL_free(client);
    SSL_free(server);
    assert_int_equal(finished, 2);
    KEEP_FRAME();
}

static void sample_handshakes(const char *name, EVP_PKEY *key, const char *group)
{
    X509 *certificate = X509_new();

    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    tls = SSL_CTX_new(TLS_method());
    assert_int_equal(SSL_CTX_use_cert_and_key(tls, certificate, key, NULL, 1), 1);
    assert_int_equal(SSL_CTX_set1_groups_list(tls, group), 1);
    expect_complete_stacks(name, shake_hands);
    SSL_CTX_free(tls);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

TEST(tls_handshakes)
{
    sample_handshakes("RSA, X25519", EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)2048), "X25519");
    sample_handshakes("ECDSA, P-256", EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"), "P-256");
    sample_handshakes("ECDSA, P-384", EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-384"), "P-384");
}

static const char *algorithm;

static void encrypt_record(void)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;

    assert_true(EVP_EncryptInit(context, EVP_get_cipherbyname(algorithm), input, input));
    assert_true(EVP_EncryptUpdate(context, output, &size, input, 1000));
    assert_true(EVP_EncryptUpdate(context, output, &size, input, sizeof(input)));
    EVP_CIPHER_CTX_free(context);
    KEEP_FRAME();
}

static void hash_record(void)
{
    assert_true(EVP_Q_digest(NULL, algorithm, NULL, input, sizeof(input), output, NULL));
    KEEP_FRAME();
}

TEST(ciphers_and_hashes)
{
    static const char *const ciphers[] = {"aes-128-gcm", "aes-256-cbc", "chacha20-poly1305", NULL};
    static const char *const hashes[] = {"sha1", "sha256", "sha384", NULL};

    for (size_t i = 0; (algorithm = ciphers[i]) != NULL; i++) {
        expect_complete_stacks(algorithm, encrypt_record);
    }
    for (size_t i = 0; (algorithm = hashes[i]) != NULL; i++) {
        expect_complete_stacks(algorithm, hash_record);
    }
}

static void compress_record(void)
{
    uLongf size = sizeof(output);

    assert_int_equal(compress(output, &size, input, sizeof(input)), Z_OK);
    KEEP_FRAME();
}

TEST(zlib)
{
    expect_complete_stacks("zlib", compress_record);
}

static pcre2_code *pattern;

static void match_pattern(void)
{
    pcre2_match_data *data = pcre2_match_data_create(4, NULL);

    assert_int_equal(pcre2_match(pattern, input, sizeof(input), 0, 0, data, NULL),
                     PCRE2_ERROR_NOMATCH);
    pcre2_match_data_free(data);
    KEEP_FRAME();
}

static void expect_callers_of(const char *name, const char *expression)
{
    int error;
    size_t offset;

    pattern =
        pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    assert_int_equal(pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE), 0);
    jit_marker = PROF_FRAME_JIT_PCRE;
    jit_caller = "libpcre2";
    expect_complete_stacks(name, match_pattern);
    assert_true(seen.in_jit > SAMPLES / 2);
    pcre2_code_free(pattern);
}

TEST(pcre2_jit_keeps_its_callers)
{
    char lexer[1024] = "";
    char *end = lexer;

    expect_callers_of("PCRE2", "(a|b[c-f]{1,4})\\w(g|h){9}\\d");

    /* Each group makes the generated code's frame larger. */
    for (int token = 0; token < 80; token++) {
        end += sprintf(end, "%s(%c\\w%d)", token > 0 ? "|" : "", 'a' + token % 16, token);
    }
    expect_callers_of("PCRE2, 80 groups", lexer);
}

/* Declared here, since servers bring the library but not its headers. */
static struct {
    void *state;
    void *(*luaL_newstate)(void);
    void (*luaL_openlibs)(void *);
    int (*luaL_loadstring)(void *, const char *);
    int (*lua_pcall)(void *, int, int, int);
    void (*lua_close)(void *);
} lua;

static void run_lua(void)
{
    lua.luaL_loadstring(lua.state, "local t, sum = {}, 0\n"
                                   "for i = 1, 100000 do\n"
                                   "  for j = 1, 30 do sum = sum + i % j end\n"
                                   "  t[i % 64] = {tostring(i), math.sin(sum)}\n"
                                   "end");
    assert_int_equal(lua.lua_pcall(lua.state, 0, 0, 0), 0);
    KEEP_FRAME();
}

TEST(luajit_traces_keep_their_callers)
{
    void *library = dlopen("libluajit-5.1.so.2", RTLD_NOW);

    assert_non_null(library);
#define BIND(name) *(void **)&lua.name = dlsym(library, #name)
    BIND(luaL_newstate);
    BIND(luaL_openlibs);
    BIND(luaL_loadstring);
    BIND(lua_pcall);
    BIND(lua_close);
    prof_unwind_refresh();
    lua.state = lua.luaL_newstate();
    lua.luaL_openlibs(lua.state);
    jit_marker = PROF_FRAME_JIT;
    jit_caller = "libluajit";
    expect_complete_stacks("LuaJIT", run_lua);
    assert_true(seen.in_jit > SAMPLES / 4);
    lua.lua_close(lua.state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tls_handshakes),
        cmocka_unit_test(ciphers_and_hashes),
        cmocka_unit_test(zlib),
        cmocka_unit_test(pcre2_jit_keeps_its_callers),
        cmocka_unit_test(luajit_traces_keep_their_callers),
    };

    for (size_t i = 0; i < sizeof(input); i++) {
        input[i] = 'a' + prof_hash_word(0, i) % 16;
    }
    return cmocka_run_group_tests(tests, stacks_setup, NULL);
}
