#include "encoding/coding.h"

#define ZLIB_CONST
#include <endian.h>
#include <zlib.h>

enum { GZIP_WINDOW = 15 + 16, GZIP_LEVEL = 5, GZIP_MEMORY = 8 };

static bool has_zero_quality(Text parameters) {
    Text quality = text_trim(parameters);
    if (!text_starts_like(quality, TEXT("q=0")))
        return false;
    for (size_t i = 3; i < quality.size; i++)
        if (!char_is_one_of(quality.at[i], ".0"))
            return false;
    return true;
}

static bool names_gzip(Text name) {
    return text_like(name, TEXT("gzip")) || text_like(name, TEXT("x-gzip"));
}

bool coding_accepts_gzip(const Fields *request) {
    bool accepts_any = false;
    if (!fields_have(request, FIELD_ACCEPT_ENCODING))
        return false;
    FIELDS_EACH (field, request) {
        Text rest = field->id == FIELD_ACCEPT_ENCODING ? field->value : TEXT("");
        for (Text item; list_next_item(&rest, &item);) {
            Text name = text_trim(text_cut(&item, ';'));
            if (names_gzip(name))
                return !has_zero_quality(item);
            accepts_any |= text_equal(name, TEXT("*")) && !has_zero_quality(item);
        }
    }
    return accepts_any;
}

Coding coding_of(const Fields *response) {
    Text name = fields_get(response, FIELD_CONTENT_ENCODING);
    if (fields_count(response, FIELD_CONTENT_ENCODING) > 1)
        return CODING_OTHER;
    if (!name.size || text_like(name, TEXT("identity")))
        return CODING_PLAIN;
    return names_gzip(name) ? CODING_GZIP : CODING_OTHER;
}

bool coding_suits_type(Text content_type) {
    Text type = media_type_of(content_type);
    return text_starts_like(type, TEXT("text/")) || text_contains_like(type, TEXT("json")) ||
           text_ends(type, TEXT("xml")) || text_ends(type, TEXT("javascript")) ||
           text_ends(type, TEXT("yaml"));
}

/* Runs zlib over all of its input. False unless that ends cleanly, within `limit` bytes. */
static bool pump(z_stream *stream, bool inflating, size_t limit, Buffer *out) {
    for (;;) {
        char block[16384];
        stream->next_out = (Bytef *)block;
        stream->avail_out = sizeof block;
        int result = inflating ? inflate(stream, Z_NO_FLUSH) : deflate(stream, Z_FINISH);
        buffer_add(out, (Text){block, sizeof block - stream->avail_out});
        if (out->failed || out->size > limit || (result != Z_OK && result != Z_STREAM_END))
            return false;
        if (result == Z_STREAM_END && !stream->avail_in)
            return true;
        /* RFC 1952 2.2: a file is a series of members. */
        if (result == Z_STREAM_END)
            inflateReset(stream);
    }
}

static Blob *transform(Text input, bool inflating, size_t limit) {
    z_stream stream = {.next_in = (const Bytef *)input.at, .avail_in = (uInt)input.size};
    int started = inflating ? inflateInit2(&stream, GZIP_WINDOW)
                            : deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW,
                                           GZIP_MEMORY, Z_DEFAULT_STRATEGY);
    if (started != Z_OK)
        return NULL;
    Buffer out = {0};
    Blob *blob = pump(&stream, inflating, limit, &out) ? blob_of(buffer_text(&out)) : NULL;
    buffer_free(&out);
    (inflating ? inflateEnd : deflateEnd)(&stream);
    return blob;
}

Blob *coding_compress(Text plain) {
    return transform(plain, false, plain.size - plain.size / 16);
}

Blob *coding_decompress(Text gzip, size_t limit) {
    return transform(gzip, true, limit);
}

size_t coding_guess_plain_size(Text gzip) {
    uint32_t stated = 0;
    if (gzip.size >= sizeof stated)
        memcpy(&stated, gzip.at + gzip.size - sizeof stated, sizeof stated);
    return MAX(le32toh(stated), gzip.size);
}

static Text etag_suffix(Coding encoded) {
    return encoded == CODING_GZIP ? TEXT("~gzip") : TEXT("~plain");
}

void coding_add_encoded_etag(Buffer *out, Text etag, Coding encoded) {
    size_t end = etag.size - text_ends(etag, TEXT("\""));
    buffer_add(out, text_first(etag, end));
    buffer_add(out, etag_suffix(encoded));
    buffer_add(out, text_after(etag, end));
}

bool coding_has_etag_of_our_gzip(Text list) {
    return text_contains_like(list, etag_suffix(CODING_GZIP));
}

void coding_add_origin_etags(Buffer *out, Text list) {
    while (list.size) {
        size_t skipped = 0;
        for (Coding encoded = CODING_PLAIN; encoded <= CODING_GZIP; encoded++) {
            Text suffix = etag_suffix(encoded);
            Text after = text_after(list, suffix.size);
            if (text_starts(list, suffix) && (!after.size || after.at[0] == '"'))
                skipped = suffix.size;
        }
        if (!skipped)
            buffer_add_char(out, list.at[0]);
        list = text_after(list, MAX(skipped, 1));
    }
}
