/* gzip: who accepts it, what is worth it, and the "encoded body" of a body in the other coding. */
#pragma once

#include "base/blob.h"
#include "http/fields.h"

enum { COMPRESS_SIZE_MIN = 256 };

typedef enum { CODING_PLAIN, CODING_GZIP, CODING_OTHER } Coding;

bool coding_accepts_gzip(const Fields *request);
Coding coding_of(const Fields *response);
bool coding_suits_type(Text content_type);

/* Both take long on a large body, and give NULL on failure. Compression also fails if it saves
 * nothing, and decompression if the result would pass `limit`. */
Blob *coding_compress(Text plain);
Blob *coding_decompress(Text gzip, size_t limit);
/* From the gzip trailer, which counts only the last of several members. */
size_t coding_guess_plain_size(Text gzip);

/* An encoded body has other bytes, so it needs an ETag of its own: the origin's, with a suffix. */
void coding_add_encoded_etag(Buffer *out, Text etag, Coding encoded);
/* Turns the encoded bodies' ETags in a list back into the origin's. */
void coding_add_origin_etags(Buffer *out, Text list);
bool coding_has_etag_of_our_gzip(Text list);
