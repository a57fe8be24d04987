#include "fleet/tls.h"

#include "base/address.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

enum { HOST_SIZE = 256 };

static int refuse_passphrase(char *passphrase, int size, int is_writing, void *context) {
    return -1;
}

static bool configure(SSL_CTX *tls, const RedisConfig *config, Buffer *errors) {
    const char *certificate = config->client_certificate.at;
    const char *key = config->client_key.size ? config->client_key.at : certificate;
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_default_passwd_cb(tls, refuse_passphrase);
    if (!config->ca_file.size) {
        SSL_CTX_set_default_verify_paths(tls);
    } else if (!SSL_CTX_load_verify_locations(tls, config->ca_file.at, NULL)) {
        buffer_format(errors, "%s: not a PEM file of certificates\n", config->ca_file.at);
        return false;
    }
    if (!config->client_certificate.size ||
        (SSL_CTX_use_certificate_chain_file(tls, certificate) &&
         SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) && SSL_CTX_check_private_key(tls)))
        return true;
    buffer_format(errors, "%s: not a PEM certificate whose key, with no passphrase, is in %s\n",
                  certificate, key);
    return false;
}

SSL_CTX *redis_tls_new(const RedisConfig *config, Buffer *errors) {
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    if (!tls)
        buffer_add(errors, TEXT("out of memory\n"));
    else if (configure(tls, config, errors))
        return tls;
    SSL_CTX_free(tls);
    return NULL;
}

/* Gives each of the names in turn, the most particular first. False past the last. */
static bool name_at(const ServerNames *names, size_t index, char host[HOST_SIZE]) {
    Text name = names->name;
    int port;
    if (index >= 2 + names->seeds->count)
        return false;
    if (index != 1 &&
        !host_split(index ? names->seeds->items[index - 2] : names->address, &name, &port))
        name = TEXT("");
    snprintf(host, HOST_SIZE, "%.*s", TEXT_ARGS(name));
    return true;
}

static bool is_ip(const char *host) {
    Ip ip;
    return ip_parse(text_of(host), &ip);
}

SSL *redis_tls_start(SSL_CTX *context, int fd, const ServerNames *names) {
    SSL *ssl = SSL_new(context);
    if (!ssl || !SSL_set_fd(ssl, fd)) {
        SSL_free(ssl);
        return NULL;
    }
    char host[HOST_SIZE];
    for (size_t i = 0; name_at(names, i, host); i++)
        if (*host && !is_ip(host) && SSL_set_tlsext_host_name(ssl, host))
            break;
    return ssl;
}

bool redis_tls_is_for(SSL *ssl, const ServerNames *names) {
    X509 *certificate = SSL_get0_peer_certificate(ssl);
    char host[HOST_SIZE];
    /* To OpenSSL, a name that starts with a dot matches every name below it. */
    for (size_t i = 0; certificate && name_at(names, i, host); i++)
        if (*host && *host != '.' &&
            (is_ip(host) ? X509_check_ip_asc(certificate, host, 0)
                         : X509_check_host(certificate, host, 0, 0, NULL)) == 1)
            return true;
    return false;
}

const char *redis_tls_fault(SSL *ssl) {
    long verdict = SSL_get_verify_result(ssl);
    return verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                : ERR_reason_error_string(ERR_peek_error());
}
