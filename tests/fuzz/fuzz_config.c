#include <string.h>

#include "offloadd/config/build.h"
#include "tests/fuzz/fuzz.h"

static void check_scope(const struct config *config, const struct path_config *scope)
{
    assert(scope->io < WIRE_IO_COUNT);
    assert(scope->sendfile_max_chunk > 0 && scope->send_timeout > 0);
    assert(scope->output_buffers.count > 0 && scope->output_buffers.size > 0);
    assert(4 * scope->output_buffers.count * scope->output_buffers.size <= config->buffer_memory);
}

static void check_config(const struct config *config)
{
    struct buffer errors = {0};

    assert(config->workers > 0 && config->workers != CONFIG_AUTO);
    assert(config->max_transfers > 0 && config->max_transfers <= 1536);
    assert(config_can_reload(config, config, &errors) && errors.len == 0);
    check_scope(config, &config->defaults);
    for (size_t i = 0; i < config->rule_count; i++) {
        const struct path_rule *rule = &config->rules[i];
        assert(config_for_path(config, text_from(rule->prefix)) == &rule->settings);
        check_scope(config, &rule->settings);
    }
}

static void check_errors(struct text errors)
{
    size_t lines = 0;

    assert(text_is_utf8(errors));
    for (size_t i = 0; i < errors.len; i++) {
        assert((unsigned char)errors.ptr[i] >= ' ' || errors.ptr[i] == '\n');
        lines += errors.ptr[i] == '\n';
    }
    assert(lines >= 1 && lines <= CONFIG_ERRORS_MAX + 1);
    assert(errors.len > 5 && memcmp(errors.ptr, "fuzz:", 5) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct limits limits = {.cpus = 4, .memory = UNKNOWN, .fds = 4096};
    struct buffer errors = {0};
    struct draft draft = {.file = "fuzz", .errors = &errors};

    draft_add_file(&draft, (struct text){(const char *)data, size});
    struct config *config = config_build(&draft, &limits);
    if (config) {
        assert(errors.len == 0);
        check_config(config);
    } else {
        check_errors(buffer_text(&errors));
    }
    config_unref(config);
    draft_free(&draft);
    buffer_free(&errors);
    return 0;
}
