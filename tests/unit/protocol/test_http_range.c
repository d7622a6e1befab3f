#include "tests/unit/protocol/support.h"

#include <inttypes.h>

#include "protocol/http/range.h"

#define GIB (1024 * MIB)

/* "206 0-9 20-29", for one. */
static void expect_ranges(const char *value, uint64_t size, const char *want)
{
    struct http_ranges ranges;
    struct buffer got = {0};

    buffer_add_number(&got, http_ranges_parse(&ranges, text_from(value), size));
    for (size_t i = 0; i < ranges.count; i++)
        buffer_printf(&got, " %" PRIu64 "-%" PRIu64, ranges.items[i].offset,
                      ranges.items[i].offset + ranges.items[i].length - 1);
    expect_text(buffer_text(&got), text_from(want), value);
    buffer_free(&got);
}

TEST(ranges_follow_the_rfc)
{
    static const struct {
        const char *value;
        uint64_t size;
        const char *want;
    } cases[] = {
        {"bytes=900-1999", 1000, "206 900-999"},
        {"bytes=0-0", 1000, "206 0-0"},
        {"bytes=999-", 1000, "206 999-999"},
        {"bytes=-1", 1000, "206 999-999"},
        {"bytes=-5000", 1000, "206 0-999"},
        {"BYTES=007-08", 1000, "206 7-8"},
        {"bytes=500-509, ,\t0-9,", 1000, "206 500-509 0-9"},
        {"bytes=0-9,2000-", 1000, "206 0-9"},
        {"bytes=0-9,5-14", 1000, "206 0-9 5-14"},
        {"bytes=0-499,0-499", 1000, "206 0-499 0-499"},
        {"bytes=0-500,0-499", 1000, "200"},
        {"bytes=0-,0-,0-", INT64_MAX, "200"},
        {"bytes=0-18446744073709551616", 1000, "206 0-999"},
        {"bytes=-99999999999999999999999", 1000, "206 0-999"},
        {"bytes=18446744073709551616-", 1000, "416"},
        {"bytes=4294967296-4294967299", 5 * GIB, "206 4294967296-4294967299"},
        {"bytes=-0", 1000, "416"},
        {"bytes=1000-1000", 1000, "416"},
        {"bytes=1000-,-0", 1000, "416"},
        {"bytes=0-", 0, "200"},
        {"bytes=-1", 0, "200"},
    };
    static const char *const ignored[] = {
        "",
        "bytes",
        "bytes=",
        "bytes=,",
        "bytes=-",
        "bytes=5",
        "bytes=5-4",
        "bytes=0-9,5-4",
        "bytes=--1",
        "bytes=+1-2",
        "bytes=1-2-3",
        "bytes=1 -2",
        "bytes=0x1-2",
        "bytes =1-2",
        "items=1-2",
    };

    EACH (row, cases)
        expect_ranges(row->value, row->size, row->want);
    EACH (value, ignored)
        expect_ranges(*value, 1000, "200");
}

TEST(the_count_is_bounded)
{
    struct http_ranges ranges;
    struct buffer value = {0};

    buffer_add_string(&value, "bytes=");
    add_repeated(&value, "1-1,", HTTP_RANGES_MAX);
    assert_int_equal(http_ranges_parse(&ranges, buffer_text(&value), 1000), 206);
    assert_int_equal(ranges.count, HTTP_RANGES_MAX);
    buffer_add_string(&value, "2-2");
    expect_ranges(buffer_string(&value), 1000, "200");
    buffer_free(&value);
}

/* Adds a random range to `value`, and to `want` what it selects, judged one byte at a time. */
static int add_random_range(uint64_t *seed, int size, struct buffer *value, struct buffer *want)
{
    int a = (int)random_below(seed, 30), b = a + (int)random_below(seed, 8);
    uint64_t form = random_below(seed, 3);
    int first = -1, count = 0;

    if (form == 0)
        buffer_printf(value, "%d-%d,", a, b);
    else
        buffer_printf(value, form == 1 ? "%d-," : "-%d,", a);
    for (int at = 0; at < size; at++) {
        bool selected = form == 2 ? size - at <= a : at >= a && (form == 1 || at <= b);

        if (selected && count++ == 0)
            first = at;
    }
    if (count > 0)
        buffer_printf(want, " %d-%d", first, first + count - 1);
    return count;
}

TEST(random_ranges_select_the_right_bytes)
{
    uint64_t seed = 3;

    for (int round = 0; round < 20000; round++) {
        struct buffer value = {0}, want = {0};
        int size = (int)random_below(&seed, 40), total = 0;

        buffer_add_string(&value, "bytes=");
        buffer_add_string(&want, "206");
        for (uint64_t left = 1 + random_below(&seed, 3); left > 0; left--)
            total += add_random_range(&seed, size, &value, &want);
        expect_ranges(buffer_string(&value), (uint64_t)size,
                      size == 0 || total > size ? "200"
                      : total == 0              ? "416"
                                                : buffer_string(&want));
        buffer_free(&value);
        buffer_free(&want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_follow_the_rfc),
        cmocka_unit_test(the_count_is_bounded),
        cmocka_unit_test(random_ranges_select_the_right_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
