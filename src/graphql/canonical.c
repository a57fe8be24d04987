/* It works on the text, since jansson would forget how a number was spelled. */
#include "graphql/canonical.h"

#include "base/buffer.h"
#include "graphql/json_text.h"

#include <stdlib.h>

enum { MEMBERS_MAX = 256 };

typedef struct {
    Text name, value;
} Member;

typedef bool (*AddValue)(Digest *digest, Member member);

/* Takes a member, and the comma or brace after it, off an object that has no white space. */
static Member next_member(Text *rest) {
    Text name = json_next_piece(rest);
    Text value = *rest = text_after(*rest, 1);
    for (int depth = 0; rest->size && (depth || !char_is_one_of(rest->at[0], ",}"));)
        depth += json_nesting(json_next_piece(rest));
    value.size -= rest->size;
    *rest = text_after(*rest, 1);
    return (Member){name, value};
}

static int compare_members(const void *a, const void *b) {
    return text_compare_like(((const Member *)a)->name, ((const Member *)b)->name);
}

/* A server that ignores case lets the last of two such names win. Escapes and letters beyond ASCII
 * could hide a pair. */
static bool add_object(Digest *digest, Text object, AddValue add_value) {
    Member members[MEMBERS_MAX];
    size_t count = 0;
    for (Text rest = text_after(object, 1); rest.size > 1; count++) {
        if (count == MEMBERS_MAX)
            return false;
        members[count] = next_member(&rest);
    }
    qsort(members, count, sizeof *members, compare_members);
    digest_add(digest, TEXT("{"));
    for (size_t i = 0; i < count; i++)
        if (text_has(members[i].name, '\\') || !text_is_ascii(members[i].name) ||
            (i && text_like(members[i].name, members[i - 1].name)) ||
            !add_value(digest, members[i]))
            return false;
    digest_add(digest, TEXT("}"));
    return true;
}

static bool add_as_spelled(Digest *digest, Member member) {
    digest_add(digest, member.name);
    digest_add(digest, member.value);
    return true;
}

static bool add_sorted(Digest *digest, Member member, AddValue add_value) {
    if (!text_starts(member.value, TEXT("{")))
        return add_as_spelled(digest, member);
    digest_add(digest, member.name);
    return add_object(digest, member.value, add_value);
}

static bool add_extension(Digest *digest, Member member) {
    return text_equal(member.name, TEXT("\"persistedQuery\""))
               ? add_sorted(digest, member, add_as_spelled)
               : add_as_spelled(digest, member);
}

static bool add_part(Digest *digest, Member member) {
    if (text_equal(member.name, TEXT("\"variables\"")))
        return add_sorted(digest, member, add_as_spelled);
    if (text_equal(member.name, TEXT("\"extensions\"")))
        return add_sorted(digest, member, add_extension);
    return add_as_spelled(digest, member);
}

static bool add_part_but_query(Digest *digest, Member member) {
    return text_equal(member.name, TEXT("\"query\"")) || add_part(digest, member);
}

bool canonical_digest(Text body, bool omits_query, Key *digest) {
    BUFFER_ON_STACK(compact, 2048);
    while (body.size) {
        Text piece = json_next_piece(&body);
        if (!char_is_one_of(piece.at[0], " \t\r\n"))
            buffer_add(&compact, piece);
    }
    Digest state;
    digest_start(&state);
    bool is_canonical = !compact.failed && add_object(&state, buffer_text(&compact),
                                                      omits_query ? add_part_but_query : add_part);
    *digest = digest_finish(&state);
    buffer_free(&compact);
    return is_canonical;
}
