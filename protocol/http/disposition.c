#include "protocol/http/disposition.h"

#include "protocol/http/syntax.h"

/* Browsers disagree on backslash escapes and on percent signs (RFC 6266, appendix D). */
static bool is_safe_in_quotes(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '%';
}

/* Returns whether the name came through unchanged. */
static bool add_ascii_name(struct buffer *out, struct text name)
{
    bool exact = true;

    while (name.len > 0) {
        bool safe = is_safe_in_quotes(name.ptr[0]);

        buffer_add(out, safe ? name.ptr : "_", 1);
        exact &= safe;
        text_take_character(&name);
    }
    return exact;
}

static void add_encoded_byte(struct buffer *out, char byte)
{
    static const char digits[] = "0123456789ABCDEF";
    const char escape[] = {'%', digits[(unsigned char)byte >> 4], digits[byte & 0x0f]};

    if (http_is_letter(byte) || http_is_digit(byte) || text_contains(TEXT("-._~"), byte))
        buffer_add(out, &byte, 1);
    else
        buffer_add(out, escape, sizeof escape);
}

/* RFC 8187 §3.2 */
static void add_encoded_name(struct buffer *out, struct text name)
{
    while (name.len > 0) {
        struct text character = text_take_character(&name);

        for (size_t i = 0; i < character.len; i++)
            add_encoded_byte(out, character.ptr[i]);
    }
}

void http_disposition_add(struct buffer *out, bool show_inline, struct text filename)
{
    buffer_add_text(out, show_inline ? TEXT("inline") : TEXT("attachment"));
    if (filename.len == 0)
        return;
    buffer_add_text(out, TEXT("; filename=\""));

    bool exact = add_ascii_name(out, filename);

    buffer_add_text(out, TEXT("\""));
    if (!exact) {
        buffer_add_text(out, TEXT("; filename*=UTF-8''"));
        add_encoded_name(out, filename);
    }
}
