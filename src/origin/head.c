#include "origin/head.h"

static bool read_status_line(ResponseHead *head, Text line) {
    int64_t status;
    if (!text_starts(text_cut(&line, ' '), TEXT("HTTP/")) ||
        !text_to_number(text_cut(&line, ' '), &status) || status < 100 || status > 999)
        return false;
    head->status = (int)status;
    return true;
}

/* RFC 9112 5: a proxy joins folded lines, and drops the space before a colon. libcurl does
 * neither, so in a field that frames the body, it would not read what we do. */
static bool add_field(ResponseHead *head, Text line) {
    Buffer *block = &head->block;
    if (char_is_one_of(line.at[0], " \t")) {
        if (!block->size || head->was_framing)
            return false;
        block->size -= 2;
        buffer_format(block, " %.*s\r\n", TEXT_ARGS(text_trim(line)));
        return true;
    }
    bool has_colon = text_has(line, ':');
    Text typed = text_cut(&line, ':');
    Text name = text_trim(typed);
    head->was_framing =
        text_like(name, TEXT("content-length")) || text_like(name, TEXT("transfer-encoding"));
    block_add(block, name, text_trim(line));
    return has_colon && text_is_token(head->was_framing ? typed : name);
}

LineResult response_head_take_line(ResponseHead *head, Text line) {
    head->total += line.size;
    line.size -= text_ends(line, TEXT("\n"));
    line.size -= text_ends(line, TEXT("\r"));
    if (head->total > HEAD_SIZE_MAX || text_has_control(line))
        return LINE_BAD;
    if (!head->is_final &&
        (!head->status || (head->status < 200 && text_starts(line, TEXT("HTTP/")))))
        return read_status_line(head, line) ? LINE_TAKEN : LINE_BAD;
    if (line.size)
        return add_field(head, line) && !head->block.failed ? LINE_TAKEN : LINE_BAD;
    if (head->is_final)
        return LINE_TAKEN;
    head->is_final = head->status >= 200 || head->status == 101;
    return head->is_final ? LINE_ENDS_HEAD : LINE_ENDS_INTERIM;
}

bool response_find_length(const Fields *fields, int64_t *length) {
    *length = LENGTH_UNKNOWN;
    if (fields_have(fields, FIELD_TRANSFER_ENCODING))
        return fields_count(fields, FIELD_TRANSFER_ENCODING) == 1 &&
               text_like(fields_get(fields, FIELD_TRANSFER_ENCODING), TEXT("chunked"));
    FIELDS_EACH (field, fields) {
        Text rest = field->id == FIELD_CONTENT_LENGTH ? field->value : TEXT("");
        for (Text item; list_next_item(&rest, &item);) {
            int64_t number;
            if (!text_to_number(item, &number) || number == INT64_MAX ||
                (*length != LENGTH_UNKNOWN && number != *length))
                return false;
            *length = number;
        }
    }
    return *length != LENGTH_UNKNOWN || !fields_have(fields, FIELD_CONTENT_LENGTH);
}
