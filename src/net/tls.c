#include "net/tls.h"

#include "net/tickets.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

enum { RECORD_SIZE = 16384 };

struct Tls {
    atomic_uint holders;
    BIO_METHOD *method;
    size_t count;
    SSL_CTX *contexts[];
};

struct TlsSession {
    Tls *tls;
    SSL *ssl;
    Text *input;
    Buffer *sealed;
};

static int read_input(BIO *bio, char *bytes, int room) {
    Text *input = ((TlsSession *)BIO_get_data(bio))->input;
    BIO_clear_retry_flags(bio);
    if (!input || !input->size) {
        BIO_set_retry_read(bio);
        return -1;
    }
    size_t size = text_place(&bytes, text_first(*input, (size_t)room)).size;
    *input = text_after(*input, size);
    return (int)size;
}

static int write_sealed(BIO *bio, const char *bytes, int size) {
    Buffer *sealed = ((TlsSession *)BIO_get_data(bio))->sealed;
    buffer_add(sealed, (Text){bytes, (size_t)size});
    return sealed->failed ? -1 : size;
}

static long control(BIO *bio, int command, long number, void *pointer) {
    return command == BIO_CTRL_FLUSH;
}

static const ASN1_OCTET_STRING *alternative_names(const X509 *certificate) {
    int place = X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1);
    return place < 0 ? NULL : X509_EXTENSION_get_data(X509_get_ext(certificate, place));
}

static bool have_same_names(const X509 *a, const X509 *b) {
    const ASN1_OCTET_STRING *first = alternative_names(a);
    const ASN1_OCTET_STRING *second = alternative_names(b);
    return first && second ? ASN1_OCTET_STRING_cmp(first, second) == 0
                           : !first && !second && X509_subject_name_cmp(a, b) == 0;
}

static bool is_for(const SSL_CTX *context, const char *name) {
    return name && X509_check_host(SSL_CTX_get0_certificate(context), name, 0, 0, NULL) == 1;
}

/* A connection holds a certificate for each type of key, and OpenSSL takes one that the client can
 * use. A second of one type is refused, so the earlier in the conf wins. */
static void offer_too(SSL *ssl, SSL_CTX *context) {
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(context, &chain);
    ERR_set_mark();
    SSL_use_cert_and_key(ssl, SSL_CTX_get0_certificate(context), SSL_CTX_get0_privatekey(context),
                         chain, 0);
    ERR_pop_to_mark();
}

static int choose_certificate(SSL *ssl, int *alert, void *context) {
    const Tls *tls = context;
    if (tls->count == 1)
        return SSL_TLSEXT_ERR_OK;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    size_t first = 0;
    while (first < tls->count && !is_for(tls->contexts[first], name))
        first++;
    first = first < tls->count ? first : 0;
    SSL_CTX *chosen = tls->contexts[first];
    SSL_set_SSL_CTX(ssl, chosen);
    for (size_t i = first + 1; i < tls->count; i++)
        if (is_for(tls->contexts[i], name) ||
            have_same_names(SSL_CTX_get0_certificate(tls->contexts[i]),
                            SSL_CTX_get0_certificate(chosen)))
            offer_too(ssl, tls->contexts[i]);
    return SSL_TLSEXT_ERR_OK;
}

/* The keys are the process's, so tickets outlast a reload. */
static int key_ticket(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                      EVP_MAC_CTX *mac, int seals) {
    enum { NO_TICKET, SEALED, OPENED_AND_RENEWED };
    static TicketKeys keys = {.lock = PTHREAD_MUTEX_INITIALIZER};
    TicketKey key;
    const OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 6),
                                 OSSL_PARAM_END};
    bool is_keyed = (seals ? ticket_key_to_seal(&keys, clock_now(), &key) &&
                                 RAND_bytes(iv, EVP_MAX_IV_LENGTH) == 1
                           : ticket_key_to_open(&keys, name, clock_now(), &key)) &&
                    EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), NULL, key.cipher, iv, seals) &&
                    EVP_MAC_init(mac, key.mac, sizeof key.mac, digest);
    if (is_keyed)
        memcpy(name, key.name, sizeof key.name);
    OPENSSL_cleanse(&key, sizeof key);
    return !is_keyed ? NO_TICKET : seals ? SEALED : OPENED_AND_RENEWED;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *context) {
    static const unsigned char ours[] = "\2h2\10http/1.1\10http/1.0";
    int found = SSL_select_next_proto((unsigned char **)chosen, size, ours, sizeof ours - 1,
                                      offered, offered_size);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static bool set_up(SSL_CTX *context, Tls *tls) {
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                     SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    /* Sessions resume by ticket, which needs no memory here. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* An encrypted key must fail, not wait for someone to type. */
    SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
    SSL_CTX_set_tlsext_servername_callback(context, choose_certificate);
    SSL_CTX_set_tlsext_servername_arg(context, tls);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return SSL_CTX_set_tlsext_ticket_key_evp_cb(context, key_ticket) &&
           SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20") &&
           SSL_CTX_set_ciphersuites(
               context,
               "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
}

static bool add_context(Tls *tls, Text certificate, Text key, Buffer *errors) {
    SSL_CTX *context = tls->contexts[tls->count++] = SSL_CTX_new(TLS_server_method());
    ERR_clear_error();
    bool has_chain = context && set_up(context, tls) &&
                     SSL_CTX_use_certificate_chain_file(context, certificate.at) == 1;
    if (has_chain && SSL_CTX_use_PrivateKey_file(context, key.at, SSL_FILETYPE_PEM) == 1 &&
        SSL_CTX_check_private_key(context) == 1)
        return true;
    const char *cause = ERR_reason_error_string(ERR_peek_error());
    buffer_format(errors, "%s: not %s (%s)\n", has_chain ? key.at : certificate.at,
                  has_chain ? "the certificate's private key, in PEM and without a passphrase"
                            : "a PEM certificate chain",
                  cause ? cause : "unreadable");
    ERR_clear_error();
    return false;
}

Tls *tls_new(const ServerConfig *config, Buffer *errors) {
    const Words *certificates = &config->tls_certificate;
    const Words *keys = config->tls_key.count ? &config->tls_key : certificates;
    Tls *tls = calloc(1, sizeof *tls + certificates->count * sizeof(void *));
    if (!tls || !(tls->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "buffers"))) {
        buffer_add(errors, TEXT("out of memory\n"));
        free(tls);
        return NULL;
    }
    tls->holders = 1;
    BIO_meth_set_read(tls->method, read_input);
    BIO_meth_set_write(tls->method, write_sealed);
    BIO_meth_set_ctrl(tls->method, control);
    for (size_t i = 0; i < certificates->count; i++) {
        if (!add_context(tls, certificates->items[i], keys->items[i], errors)) {
            tls_free(tls);
            return NULL;
        }
    }
    return tls;
}

void tls_free(Tls *tls) {
    if (!tls || --tls->holders > 0)
        return;
    for (size_t i = 0; i < tls->count; i++)
        SSL_CTX_free(tls->contexts[i]);
    BIO_meth_free(tls->method);
    free(tls);
}

TlsSession *tls_open(Tls *tls, Buffer *sealed) {
    TlsSession *session = malloc(sizeof *session);
    SSL *ssl = SSL_new(tls->contexts[0]);
    BIO *bio = BIO_new(tls->method);
    if (!session || !ssl || !bio) {
        BIO_free(bio);
        SSL_free(ssl);
        free(session);
        return NULL;
    }
    tls->holders++;
    *session = (TlsSession){.tls = tls, .ssl = ssl, .sealed = sealed};
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_accept_state(ssl);
    return session;
}

void tls_session_free(TlsSession *session) {
    if (!session)
        return;
    SSL_free(session->ssl);
    tls_free(session->tls);
    free(session);
}

int tls_unseal(TlsSession *session, Text *input, char *plain, size_t room) {
    if (!input->size && !SSL_has_pending(session->ssl))
        return 0;
    /* SSL_get_error trusts the thread's error queue, which libcurl shares. */
    if (ERR_peek_error())
        ERR_clear_error();
    session->input = input;
    int size = SSL_read(session->ssl, plain, (int)room);
    session->input = NULL;
    if (size > 0)
        return size;
    int error = SSL_get_error(session->ssl, size);
    if (error == SSL_ERROR_WANT_READ)
        return 0;
    bool is_http = ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST;
    ERR_clear_error();
    return error == SSL_ERROR_ZERO_RETURN ? TLS_ENDED : is_http ? TLS_PLAIN_HTTP : TLS_BROKEN;
}

static bool seal_record(TlsSession *session, Text plain) {
    if (!plain.size || SSL_write(session->ssl, plain.at, (int)plain.size) > 0)
        return true;
    ERR_clear_error();
    return false;
}

/* Small parts are gathered, since each record has a cost of its own. */
bool tls_seal(TlsSession *session, const Text *parts, size_t count) {
    BUFFER_ON_STACK(record, RECORD_SIZE);
    for (size_t i = 0; i < count; i++) {
        for (Text rest = parts[i]; rest.size;) {
            Text piece = text_first(rest, RECORD_SIZE - record.size);
            rest = text_after(rest, piece.size);
            if (piece.size < RECORD_SIZE) {
                buffer_add(&record, piece);
                if (record.size < RECORD_SIZE)
                    continue;
                piece = buffer_text(&record);
                buffer_clear(&record);
            }
            if (!seal_record(session, piece))
                return false;
        }
    }
    return seal_record(session, buffer_text(&record));
}

void tls_say_goodbye(TlsSession *session) {
    if (SSL_is_init_finished(session->ssl))
        SSL_shutdown(session->ssl);
    ERR_clear_error();
}
