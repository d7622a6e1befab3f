#include "tests/unit/protocol/support.h"

#include "protocol/http/head.h"

#define GET "GET / HTTP/1.1\r\n"

static struct http_head head;
static struct wire_fault fault;

TEST(request_lines_are_taken_as_servers_pass_them)
{
    static const struct {
        const char *text, *method, *target;
        unsigned major, minor;
    } cases[] = {
        {NULL, "GET", "/", 1, 1},
        {"HEAD /a?b=c HTTP/1.0\r\n\r\n", "HEAD", "/a?b=c", 1, 0},
        {"\r\nGET /a HTTP/1.1\r\n\r\n", "GET", "/a", 1, 1},
        {"GET http://h/a HTTP/1.1\r\n\r\nGET /next", "GET", "http://h/a", 1, 1},
        {"GET /caf\xe9\x1b\"# HTTP/2.0\r\n\r\n", "GET", "/caf\xe9\x1b\"#", 2, 0},
        {"GET /a b HTTP/3.0\r\n\r\n", "GET", "/a b", 3, 0},
        {"EXPORT * HTTP/2\r\n\r\n", "EXPORT", "*", 2, 0},
        {"CONNECT h:443 HTTP/1.1\r\n\r\n", "CONNECT", "h:443", 1, 1},
    };

    EACH (row, cases) {
        EXPECT(http_head_parse(&head, text_from(row->text), &fault), row->target);
        expect_text(head.method, text_from(row->method), row->target);
        expect_text(head.target, text_from(row->target), row->target);
        EXPECT(head.major == row->major && head.minor == row->minor, row->target);
        EXPECT(head.field_count == 0, row->target);
    }
}

TEST(keep_alive_and_body_follow_the_fields)
{
    static const struct {
        const char *text;
        bool keep_alive, has_body;
    } cases[] = {
        {GET "\r\n", true, false},
        {GET "Connection: close\r\n\r\n", false, false},
        {GET "connection: TE, Close\r\n\r\n", false, false},
        {GET "Connection: keep-alive\r\nConnection: close\r\n\r\n", false, false},
        {GET "Connection: closed\r\n\r\n", true, false},
        {GET "Connection: close\t\r\n\r\n", false, false},
        {GET "Connection: TE,\tclose\t,,\r\n\r\n", false, false},
        {GET "Connection: \x01, close\r\n\r\n", false, false},
        {"GET / HTTP/1.0\r\nConnection:\tkeep-alive\t\r\n\r\n", true, false},
        {"GET / HTTP/1.0\r\nProxy-Connection: keep-alive\r\n\r\n", false, false},
        {"GET / HTTP/1.0\r\n\r\n", false, false},
        {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", true, false},
        {"GET / HTTP/1.0\r\nConnection: keep-alive, close\r\n\r\n", false, false},
        {GET "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n\r\n", true, false},
        {GET "Content-Length: 0\r\n\r\n", true, false},
        {GET "Content-Length:\r\nContent-Type:\r\n\r\n", true, false},
        {GET "Content-Length: 05\r\nContent-Length: 0\r\n\r\n", true, true},
        {GET "Content-Length: many\r\n\r\n", true, true},
        {GET "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n", true, true},
    };

    EACH (row, cases) {
        EXPECT(http_head_parse(&head, text_from(row->text), &fault), row->text);
        EXPECT(head.keep_alive == row->keep_alive && head.has_body == row->has_body, row->text);
    }
}

TEST(fields_are_found_trimmed_and_unchanged)
{
    assert_true(http_head_parse(
        &head, TEXT(GET "a: \t1: 2 \r\nA:3\r\nEmpty:\r\nX_Y: \xff\x1b!\r\n\r\n"), &fault));
    assert_int_equal(head.field_count, 4);
    expect_text(http_field_find(head.fields, 4, TEXT("A")), TEXT("1: 2"), "the first");
    expect_text(http_field_find(head.fields, 4, TEXT("x_y")), TEXT("\xff\x1b!"), "raw bytes");
    assert_non_null(http_field_find(head.fields, 4, TEXT("Empty")).ptr);
    assert_null(http_field_find(head.fields, 4, TEXT("Missing")).ptr);
}

TEST(malformed_heads_are_refused)
{
    static const struct text cases[] = {
        TEXT_INIT(""),
        TEXT_INIT("\r\n\r\n"),
        TEXT_INIT("GET /\r\n\r\n"),
        TEXT_INIT("GET HTTP/1.1\r\n\r\n"),
        TEXT_INIT("GET  HTTP/1.1\r\n\r\n"),
        TEXT_INIT(" / HTTP/1.1\r\n\r\n"),
        TEXT_INIT("G\"T / HTTP/1.1\r\n\r\n"),
        TEXT_INIT("GET / HTTP/1\r\n\r\n"),
        TEXT_INIT("GET / HTTP/1.10\r\n\r\n"),
        TEXT_INIT("GET / RTSP/1.0\r\n\r\n"),
        TEXT_INIT("GET /\0 HTTP/1.1\r\n\r\n"),
        TEXT_INIT("GET / HTTP/1.1\n\n"),
        TEXT_INIT(GET "A: b\rRange: bytes=0-0\r\n\r\n"),
        TEXT_INIT(GET "A: b\nRange: bytes=0-0\r\n\r\n"),
        TEXT_INIT(GET "A: b\r\n Range: bytes=0-0\r\n\r\n"),
        TEXT_INIT(GET "A: b\r\n\tc\r\n\r\n"),
        TEXT_INIT(GET "A: b\0\r\n\r\n"),
        TEXT_INIT(GET ": b\r\n\r\n"),
        TEXT_INIT(GET "A : b\r\n\r\n"),
        TEXT_INIT(GET "Content-Length : 5\r\n\r\n"),
        TEXT_INIT(GET "A b: c\r\n\r\n"),
        TEXT_INIT(GET "A\xe9: c\r\n\r\n"),
        TEXT_INIT(GET "A\x01: c\r\n\r\n"),
        TEXT_INIT(GET "\x01: c\r\n\r\n"),
        TEXT_INIT(GET "Connection x: c\r\n\r\n"),
        TEXT_INIT(GET "no colon\r\n\r\n"),
    };

    EACH (text, cases) {
        EXPECT(!http_head_parse(&head, *text, &fault), text->ptr);
        EXPECT(fault.error == WIRE_BAD_REQUEST, text->ptr);
    }
}

/* A head that lost its If-Range would resume into a different file. */
TEST(a_head_cut_short_is_refused)
{
    struct text whole = TEXT(GET "Range: bytes=5-\r\nIf-Range: \"v1\"\r\n\r\n");

    for (size_t len = 0; len < whole.len; len++)
        assert_false(http_head_parse(&head, (struct text){whole.ptr, len}, &fault));
}

static bool parses_with(const char *start, const char *piece, size_t times, const char *end)
{
    struct buffer text = {0};

    buffer_add_string(&text, start);
    add_repeated(&text, piece, times);
    buffer_add_string(&text, end);

    bool parsed = http_head_parse(&head, buffer_text(&text), &fault);

    buffer_free(&text);
    return parsed;
}

TEST(size_and_count_are_bounded)
{
    size_t room = HTTP_HEAD_MAX - strlen(GET "A:\r\n\r\n");

    assert_true(parses_with(GET, "A: b\r\n", HTTP_FIELDS_MAX, "\r\n"));
    assert_false(parses_with(GET, "A: b\r\n", HTTP_FIELDS_MAX + 1, "\r\n"));
    assert_true(parses_with(GET "A:", "x", room, "\r\n\r\n"));
    assert_false(parses_with(GET "A:", "x", room + 1, "\r\n\r\n"));
}

TEST(codings_are_weighed)
{
    static const struct {
        const char *value;
        unsigned gzip;
    } cases[] = {
        {"", 0},
        {"gzip", 1000},
        {"br, GZIP , zstd", 1000},
        {"x-gzip", 1000},
        {"gzipped, identity", 0},
        {"gzip;q=0", 0},
        {"gzip ; Q=0.5", 500},
        {"gzip;q=0.001", 1},
        {"gzip;q=1.000", 1000},
        {"gzip;q=1.001", 0},
        {"gzip;q=0.5000", 0},
        {"gzip;q=", 0},
        {"*;q=0.2", 200},
        {"*, gzip;q=0", 0},
        {"gzip;q=0.3, *", 300},
        {"br\r\nAccept-Encoding: gzip", 1000},
    };
    struct buffer text = {0};

    EACH (row, cases) {
        text.len = 0;
        buffer_printf(&text, GET "Accept-Encoding: %s\r\n\r\n", row->value);
        assert_true(http_head_parse(&head, buffer_text(&text), &fault));
        EXPECT(http_coding_weight(&head, TEXT("gzip")) == row->gzip, row->value);
    }
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(request_lines_are_taken_as_servers_pass_them),
        cmocka_unit_test(keep_alive_and_body_follow_the_fields),
        cmocka_unit_test(fields_are_found_trimmed_and_unchanged),
        cmocka_unit_test(malformed_heads_are_refused),
        cmocka_unit_test(a_head_cut_short_is_refused),
        cmocka_unit_test(size_and_count_are_bounded),
        cmocka_unit_test(codings_are_weighed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
