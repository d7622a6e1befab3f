/* Which status a request gets: preconditions, If-Range, and where ranges do not apply. */
#include "tests/unit/protocol/plan_scene.h"

#define EARLIER "Tue, 02 Jan 2024 09:59:59 GMT"
#define LATER "Tue, 02 Jan 2024 10:00:01 GMT"
#define V2 "ETag: \"v2\"\n"
#define RANGE "Range: bytes=500-\r\n"
#define TWO_RANGES "Range: bytes=0-9,500-509\r\n"

struct status_case {
    const char *app_fields, *request;
    unsigned status;
};

static void expect_status(const struct status_case *row)
{
    struct scene scene;

    scene_init(&scene, row->app_fields);
    scene_play(&scene, row->request);
    if (scene.plan.status != row->status)
        fail_msg("%s%sgave %u, not %u", row->app_fields, row->request, scene.plan.status,
                 row->status);
}

TEST(tags_are_compared)
{
    static const struct status_case cases[] = {
        {V2, GET "If-Match: \"v2\"\r\n", 200},
        {V2, GET "If-Match: \"v1\"\r\n", 412},
        {V2, GET "If-Match: W/\"v2\"\r\n", 412},
        {V2, GET "If-Match: *\r\n", 200},
        {V2, GET "If-Match:\r\n", 412},
        {V2, GET "If-Match: \"v1\"\r\nIf-Match: \"v2\"\r\n", 200},
        {V2, GET "If-None-Match: \"v2\"\r\n", 304},
        {V2, HEAD "if-none-match: W/\"v2\"\r\n", 304},
        {V2, GET "If-None-Match: \"V2\"\r\n", 200},
        {V2, GET "If-None-Match: v2\r\n", 200},
        {V2, GET "If-None-Match: *\r\n", 304},
        {V2, GET "If-None-Match: \"*\"\r\n", 200},
        {V2, GET "If-None-Match: \"a,*,b\"\r\n", 200},
        {V2, GET "If-None-Match: \"a,b\" ,, \"v2\"\r\n", 304},
        {V2, GET "If-None-Match: \"v1\"\r\nIf-None-Match: \"v2\"\r\n", 304},
        {V2, GET "If-None-Match: \"6593dea0-5-3e8\"\r\n", 200},
        {"", GET "If-None-Match: \"6593dea0-5-3e8\"\r\n", 304},
        {"ETag: W/\"v2\"", GET "If-None-Match: \"v2\"\r\n", 304},
        {"ETag: W/\"v2\"", GET "If-Match: W/\"v2\"\r\n", 412},
        {"ETag: \"a,b\"", GET "If-None-Match: \"a,b\"\r\n", 304},
        {"ETag: unquoted", GET "If-None-Match: unquoted\r\n", 304},
        {"ETag:", GET "If-None-Match: ,\r\n", 200},
    };

    EACH (row, cases)
        expect_status(row);
}

TEST(dates_are_compared)
{
    static const struct status_case cases[] = {
        {"", GET "If-Modified-Since: " EARLIER "\r\n", 200},
        {"", GET "If-Modified-Since: " MODIFIED "\r\n", 304},
        {"", GET "If-Modified-Since: " LATER "\r\n", 304},
        {"", GET "If-Modified-Since: Tue Jan  2 10:00:00 2024\r\n", 304},
        {"", GET "If-Modified-Since: yesterday\r\n", 200},
        {"", GET "If-Modified-Since: " LATER "\r\nIf-Modified-Since: " LATER "\r\n", 200},
        {"", GET "If-Unmodified-Since: " EARLIER "\r\n", 412},
        {"", GET "If-Unmodified-Since: " MODIFIED "\r\n", 200},
        {"", GET "If-Unmodified-Since: yesterday\r\n", 200},
        {"Last-Modified: " LATER, GET "If-Modified-Since: " MODIFIED "\r\n", 200},
        {"Last-Modified: " EARLIER, GET "If-Modified-Since: " EARLIER "\r\n", 304},
        {"Last-Modified: today", GET "If-Modified-Since: " LATER "\r\n", 200},
    };

    EACH (row, cases)
        expect_status(row);
}

TEST(preconditions_go_in_the_rfc_order)
{
    static const struct status_case cases[] = {
        {V2, GET "If-None-Match: \"v2\"\r\nIf-Match: \"v1\"\r\n", 412},
        {V2, GET "If-None-Match: \"v2\"\r\nIf-Unmodified-Since: " EARLIER "\r\n", 412},
        {V2, GET "If-Match: \"v2\"\r\nIf-Unmodified-Since: " EARLIER "\r\n", 200},
        {V2, GET "If-None-Match: \"v1\"\r\nIf-Modified-Since: " LATER "\r\n", 200},
        {V2, GET "If-None-Match: \"v2\"\r\nIf-Modified-Since: " EARLIER "\r\n", 304},
        {V2, GET RANGE "If-None-Match: \"v2\"\r\n", 304},
        {V2, GET "Range: bytes=-0\r\nIf-Match: \"v1\"\r\n", 412},
        {V2, GET RANGE "If-Match: \"v2\"\r\n", 206},
        {V2, "POST / HTTP/1.1\r\nIf-Match: \"v1\"\r\n", 200},
    };

    EACH (row, cases)
        expect_status(row);
}

TEST(if_range_needs_a_strong_match)
{
    static const struct status_case cases[] = {
        {V2, GET RANGE "If-Range: \"v1\"\r\n", 200},
        {V2, GET RANGE "If-Range: W/\"v2\"\r\n", 200},
        {V2, GET RANGE "If-Range: \"v2\"\r\n", 206},
        {V2, GET RANGE "If-Range: *\r\n", 200},
        {V2, GET RANGE "If-Range:\r\n", 200},
        {V2, GET RANGE "If-Range: \"v2\"\r\nIf-Range: \"v1\"\r\n", 200},
        {V2, GET RANGE "If-Range: " MODIFIED "\r\n", 206},
        {V2, GET RANGE "If-Range: " EARLIER "\r\n", 200},
        {V2, GET RANGE "If-Range: " LATER "\r\n", 200},
        {V2, GET "Range: bytes=-0\r\nIf-Range: \"v1\"\r\n", 200},
        {V2, GET "If-Range: \"v2\"\r\n", 200},
        {"ETag: W/\"v2\"", GET RANGE "If-Range: W/\"v2\"\r\n", 200},
    };

    EACH (row, cases)
        expect_status(row);
}

TEST(ranges_do_not_always_apply)
{
    static const struct status_case cases[] = {
        {"", "GET / HTTP/1.0\r\n" RANGE, 206},      {"", HEAD RANGE, 200},
        {"", "POST / HTTP/1.1\r\n" RANGE, 200},     {"", GET RANGE RANGE, 200},
        {"Accept-Ranges: none", GET RANGE, 200},    {"accept-ranges: items, Bytes", GET RANGE, 206},
        {"Content-Encoding: gzip", GET RANGE, 206}, {"Content-Encoding: gzip", GET TWO_RANGES, 200},
    };
    struct buffer long_type = {0};

    EACH (row, cases)
        expect_status(row);
    buffer_printf(&long_type, "Content-Type: a/%0300d", 0);
    expect_status(&(struct status_case){buffer_string(&long_type), GET TWO_RANGES, 200});
    buffer_free(&long_type);
}

TEST(any_other_status_is_sent_as_it_is)
{
    struct scene scene;

    for (unsigned status = 201; status <= 599; status++) {
        bool bodiless = status == 204 || status == 205 || status == 304;

        scene_init(&scene, V2);
        scene.send.status = status;
        scene_play(&scene, GET RANGE "If-Match: \"v1\"\r\n");
        assert_int_equal(scene.plan.status, status);
        assert_int_equal(scene.plan.length, bodiless ? 0 : 1000);
        assert_int_equal(strstr(scene.shown, "Content-Length") == NULL,
                         status == 204 || status == 304);
        assert_null(strstr(scene.shown, "-Range"));
        assert_null(strstr(scene.shown, "Last-Modified"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tags_are_compared),
        cmocka_unit_test(dates_are_compared),
        cmocka_unit_test(preconditions_go_in_the_rfc_order),
        cmocka_unit_test(if_range_needs_a_strong_match),
        cmocka_unit_test(ranges_do_not_always_apply),
        cmocka_unit_test(any_other_status_is_sent_as_it_is),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
