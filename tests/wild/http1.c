#include "wild/client.h"

#include "harness/instance.h"

Message wild_no_answer(void) {
    return (Message){.head = scratch(1), .body = scratch(1)};
}

static Message read_answer(Wire *wire, const Question *question) {
    Message answer = wire_read_head(wire);
    while (answer.status / 100 == 1)
        answer = wire_read_head(wire);
    if (!answer.status || question->patience == LEAVES_AFTER_HEAD)
        return answer;
    usleep(question->patience == DAWDLES ? DAWDLING : 0);
    /* If these do have a body, it garbles the next answer on the connection. */
    if (strcmp(question->method, "HEAD") == 0 || answer.status == 304)
        answer.is_whole = true;
    else
        wire_read_body(wire, &answer);
    return answer;
}

Message wild_ask_http1(const Question *question, Wire **kept) {
    Wire *wire = *kept ? *kept : wire_try(question->port);
    if (!wire)
        return wild_no_answer();
    send_request(wire, format("%s %s", question->method, question->target), question->lines,
                 question->body);
    usleep(question->patience == LEAVES_AT_ONCE ? MILLISECOND : 0);
    Message answer =
        question->patience == LEAVES_AT_ONCE ? wild_no_answer() : read_answer(wire, question);
    *kept = answer.is_whole && !strcasestr(header(answer, "Connection"), "close") ? wire : NULL;
    if (!*kept)
        wire_reset(wire);
    return answer;
}
