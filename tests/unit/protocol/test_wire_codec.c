#include "tests/unit/protocol/support.h"

#include "protocol/wire/reply.h"

/* One value of each msgpack type. */
static const struct text every_type[] = {
    TEXT_INIT("\x01"),
    TEXT_INIT("\xff"),
    TEXT_INIT("\xc0"),
    TEXT_INIT("\xc2"),
    TEXT_INIT("\xc3"),
    TEXT_INIT("\x81\x01\x02"),
    TEXT_INIT("\x92\x01\x02"),
    TEXT_INIT("\xa2xy"),
    TEXT_INIT("\xc4\x01x"),
    TEXT_INIT("\xc5\0\x01x"),
    TEXT_INIT("\xc6\0\0\0\x01x"),
    TEXT_INIT("\xc7\x01tx"),
    TEXT_INIT("\xc8\0\x01tx"),
    TEXT_INIT("\xc9\0\0\0\x01tx"),
    TEXT_INIT("\xcaxxxx"),
    TEXT_INIT("\xcbxxxxxxxx"),
    TEXT_INIT("\xccx"),
    TEXT_INIT("\xcdxx"),
    TEXT_INIT("\xcexxxx"),
    TEXT_INIT("\xcfxxxxxxxx"),
    TEXT_INIT("\xd0x"),
    TEXT_INIT("\xd1xx"),
    TEXT_INIT("\xd2xxxx"),
    TEXT_INIT("\xd3xxxxxxxx"),
    TEXT_INIT("\xd4tx"),
    TEXT_INIT("\xd5txx"),
    TEXT_INIT("\xd6txxxx"),
    TEXT_INIT("\xd7txxxxxxxx"),
    TEXT_INIT("\xd8txxxxxxxxxxxxxxxx"),
    TEXT_INIT("\xd9\x01x"),
    TEXT_INIT("\xda\0\x01x"),
    TEXT_INIT("\xdb\0\0\0\x01x"),
    TEXT_INIT("\xdc\0\x01x"),
    TEXT_INIT("\xdd\0\0\0\x01x"),
    TEXT_INIT("\xde\0\x01xy"),
    TEXT_INIT("\xdf\0\0\0\x01xy"),
};

static bool parses(struct text input)
{
    struct wire_document document;
    struct wire_fault fault;
    bool parsed = wire_document_parse(&document, input, &fault);

    if (!parsed)
        assert_int_equal(fault.error, WIRE_BAD_REQUEST);
    wire_document_free(&document);
    return parsed;
}

TEST(a_value_must_fill_the_input_exactly)
{
    EACH (value, every_type) {
        assert_true(parses(*value));
        assert_false(parses((struct text){value->ptr, value->len + 1})); /* with its terminator */
        for (size_t len = 0; len < value->len; len++)
            assert_false(parses((struct text){value->ptr, len}));
    }
    assert_false(parses(TEXT("\xc1")));
}

TEST(a_declared_count_allocates_nothing)
{
    static const struct text inputs[] = {
        TEXT_INIT("\xdd\xff\xff\xff\xff"), TEXT_INIT("\xdf\xff\xff\xff\xff"),
        TEXT_INIT("\xdf\x80\x00\x00\x00"), TEXT_INIT("\x81\xa1k\xdd\x01\x00\x00\x00xxxx"),
        TEXT_INIT("\x93\x93\x93xxx"),
    };
    struct wire_document document;
    struct wire_fault fault;

    EACH (input, inputs) {
        assert_false(wire_document_parse(&document, *input, &fault));
        assert_null(document.zone);
    }
}

TEST(depth_is_bounded)
{
    static const size_t depths[] = {1, WIRE_DEPTH_MAX, WIRE_DEPTH_MAX + 1, 33, 100000};

    EACH (depth, depths) {
        struct buffer input = {0};

        add_repeated(&input, "\x91", *depth - 1);
        buffer_add_string(&input, "\x90");
        assert_int_equal(parses(buffer_text(&input)), *depth <= WIRE_DEPTH_MAX);
        buffer_free(&input);
    }
}

TEST(the_count_of_values_can_be_bounded)
{
    struct wire_document document;
    struct wire_fault fault;

    assert_false(wire_document_parse_bounded(&document, TEXT("\x93xyz"), 3, &fault));
    assert_true(wire_document_parse_bounded(&document, TEXT("\x93xyz"), 4, &fault));
    wire_document_free(&document);
}

TEST(lookups_fall_back)
{
    struct wire_document document;
    struct wire_fault fault;
    const msgpack_object *map = &document.root;

    assert_true(wire_document_parse(&document, TEXT("\x84\xa1n\x07\xc4\x01t\xc3\xa1s\xa0\xa1m\xff"),
                                    &fault));
    assert_int_equal(wire_get_uint(map, "n", 9), 7);
    assert_int_equal(wire_get_uint(map, "m", 9), 9);
    assert_int_equal(wire_get_uint(map, "missing", 9), 9);
    assert_true(wire_get_bool(map, "t"));
    assert_false(wire_get_bool(map, "n"));
    assert_non_null(wire_get_text(map, "s").ptr);
    assert_null(wire_get_text(map, "n").ptr);
    assert_null(wire_get(NULL, "n"));
    assert_null(wire_get(wire_get(map, "n"), "n"));
    wire_document_free(&document);
}

TEST(text_goes_out_as_utf8_and_bytes_unchanged)
{
    struct buffer out = {0};

    wire_put_text(&out, TEXT("x\xe9\xc3\xa9"));
    wire_put_bytes(&out, TEXT("x\xe9"));
    wire_put_text(&out, (struct text){0});
    wire_put_bytes(&out, (struct text){0});
    wire_put_uint(&out, UNKNOWN);
    wire_put_int(&out, -1);
    expect_text(buffer_text(&out), TEXT("\xa6x\xef\xbf\xbd\xc3\xa9\xc4\x02x\xe9\xc0\xc0\xc0\xff"),
                "all");
    buffer_free(&out);
}

TEST(the_longest_reply_fits)
{
    struct wire_fault fault;
    struct wire_reply reply;
    struct buffer out = {0};
    uint64_t id = UINT64_MAX;

    wire_fail(&fault, WIRE_UNSUPPORTED_VERSION, "%*s", 1000, "");
    wire_refused_encode(&out, &id, &fault);
    assert_in_range(out.len, sizeof fault.message, WIRE_REPLY_MAX);
    assert_true(wire_reply_decode(&reply, buffer_text(&out)));
    assert_true(reply.has_id && reply.id == id);
    assert_string_equal(reply.message, fault.message);
    buffer_free(&out);
}

TEST(a_long_message_is_cut_between_characters)
{
    struct buffer out = {0}, message = {0};
    struct wire_reply reply;

    add_repeated(&message, "\xc3\xa9", sizeof reply.message);
    wire_put_map(&out, 2);
    wire_pair_bool(&out, "ok", false);
    wire_pair_text(&out, "message", buffer_text(&message));
    assert_true(wire_reply_decode(&reply, buffer_text(&out)));
    assert_int_equal(strlen(reply.message), sizeof reply.message - 2);
    buffer_free(&out);
    buffer_free(&message);
}

TEST(other_packets_are_no_replies)
{
    static const struct text packets[] = {TEXT_INIT(""), TEXT_INIT("\x80"), TEXT_INIT("\x90"),
                                          TEXT_INIT("\x81\xa2ok\x01")};
    struct wire_reply reply;

    EACH (packet, packets)
        assert_false(wire_reply_decode(&reply, *packet));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_must_fill_the_input_exactly),
        cmocka_unit_test(a_declared_count_allocates_nothing),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(the_count_of_values_can_be_bounded),
        cmocka_unit_test(lookups_fall_back),
        cmocka_unit_test(text_goes_out_as_utf8_and_bytes_unchanged),
        cmocka_unit_test(the_longest_reply_fits),
        cmocka_unit_test(a_long_message_is_cut_between_characters),
        cmocka_unit_test(other_packets_are_no_replies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
