#include "config/upstream_way.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>

enum { PEM_SIZE_MAX = 8 << 20 };

static Text read_pem(Loader *loader, const UpstreamConfig *upstream, const char *name, Text path) {
    Buffer content = {0};
    loader_point_at(loader, SECTION_UPSTREAM, &upstream->section, name);
    if (!buffer_add_file(&content, path.at, PEM_SIZE_MAX)) {
        loader_error(loader, "%s: cannot read %s: %s", name, path.at, strerror(errno));
        buffer_free(&content);
        return (Text){0};
    }
    buffer_add_char(&content, '\n');
    return loader_take(loader, &content);
}

static X509 *first_certificate(Loader *loader, const char *name, Text path, Text pem) {
    BIO *source = pem.size ? BIO_new_mem_buf(pem.at, (int)pem.size) : NULL;
    X509 *certificate = source ? PEM_read_bio_X509_AUX(source, NULL, NULL, (void *)"") : NULL;
    BIO_free(source);
    if (pem.size && !certificate)
        loader_error(loader, "%s: %s holds no PEM certificate", name, path.at);
    return certificate;
}

static void read_client_certificate(Loader *loader, UpstreamConfig *upstream) {
    const char *name = "client_certificate";
    Text path = upstream->client_certificate;
    upstream->key_pem = upstream->certificate_pem = read_pem(loader, upstream, name, path);
    X509 *certificate = first_certificate(loader, name, path, upstream->certificate_pem);
    if (upstream->client_key.size) {
        name = "client_key";
        path = upstream->client_key;
        upstream->key_pem = read_pem(loader, upstream, name, path);
    }
    Text pem = upstream->key_pem;
    BIO *source = certificate && pem.size ? BIO_new_mem_buf(pem.at, (int)pem.size) : NULL;
    EVP_PKEY *key = source ? PEM_read_bio_PrivateKey(source, NULL, NULL, (void *)"") : NULL;
    if (source && (!key || X509_check_private_key(certificate, key) != 1))
        loader_error(loader, "%s: %s holds no unencrypted key for the certificate%s", name, path.at,
                     upstream->client_key.size ? "" : "; set client_key");
    EVP_PKEY_free(key);
    BIO_free(source);
    X509_free(certificate);
}

/* The files' content goes into the digest, so that no connection outlives a change of trust. */
static void read_certificates(Loader *loader, UpstreamConfig *upstream, Digest *digest) {
    Text trusted = {0};
    if (upstream->ca_file.size) {
        trusted = read_pem(loader, upstream, "ca_file", upstream->ca_file);
        X509_free(first_certificate(loader, "ca_file", upstream->ca_file, trusted));
    }
    loader_point_at(loader, SECTION_UPSTREAM, &upstream->section, "client_key");
    if (upstream->client_certificate.size)
        read_client_certificate(loader, upstream);
    else if (upstream->client_key.size)
        loader_error(loader, "client_key needs a client_certificate");
    ERR_clear_error();
    digest_add(digest, trusted);
    digest_add(digest, upstream->certificate_pem);
}

static Text proxy_field_for(Loader *loader, Text user_and_password) {
    Buffer plain = {0};
    Buffer field = {0};
    buffer_add_unescaped(&plain, user_and_password);
    buffer_add(&plain, text_has(user_and_password, ':') ? TEXT("") : TEXT(":"));
    buffer_add(&field, TEXT("Proxy-Authorization: Basic "));
    field.failed |= plain.failed;
    if (buffer_reserve(&field, 2 * plain.size + 4))
        field.size += (size_t)EVP_EncodeBlock((unsigned char *)field.at + field.size,
                                              (unsigned char *)plain.at, (int)plain.size);
    buffer_add(&field, TEXT("\r\n"));
    buffer_free(&plain);
    return loader_take(loader, &field);
}

static void go_through_proxy(Loader *loader, UpstreamConfig *upstream) {
    Text rest = text_after(upstream->proxy, strlen("http://"));
    Text host;
    int port;
    loader_point_at(loader, SECTION_UPSTREAM, &upstream->section, "proxy");
    rest.size -= text_ends(rest, TEXT("/"));
    if (text_has(rest, '@'))
        upstream->proxy_field = proxy_field_for(loader, text_cut(&rest, '@'));
    if (!text_starts_like(upstream->proxy, TEXT("http://")) || !host_split(rest, &host, &port) ||
        !host.size || !port) {
        loader_error(loader, "proxy must be http://[USER:PASSWORD@]HOST:PORT");
        return;
    }
    for (size_t i = 0; i < upstream->url.count; i++) {
        if (upstream->endpoints[i].socket.size)
            loader_error(loader, "a unix socket cannot be reached through a proxy");
        upstream->endpoints[i].next_host = loader_copy(loader, host);
        upstream->endpoints[i].next_port = port;
    }
}

static void parse_literal_address(Endpoint *endpoint) {
    Ip ip;
    if (!ip_parse(endpoint->next_host, &ip))
        return;
    BUFFER_ON_STACK(text, (size_t)2 * IP_TEXT_SIZE);
    buffer_format(&text, "[%s]:%d", endpoint->next_host.at, endpoint->next_port);
    address_parse(buffer_text(&text), &endpoint->address);
    buffer_free(&text);
}

void upstream_find_ways(Loader *loader, UpstreamConfig *upstream) {
    Digest common;
    digest_start(&common);
    read_certificates(loader, upstream, &common);
    digest_add(&common, upstream->proxy);
    if (upstream->endpoints && upstream->proxy.size)
        go_through_proxy(loader, upstream);
    for (size_t i = 0; upstream->endpoints && i < upstream->url.count; i++) {
        Endpoint *endpoint = &upstream->endpoints[i];
        Digest digest = common;
        digest_add(&digest, endpoint->root);
        digest_add(&digest, endpoint->socket);
        endpoint->way = digest_finish(&digest);
        parse_literal_address(endpoint);
    }
}
