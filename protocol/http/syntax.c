#include "protocol/http/syntax.h"

bool http_is_token(struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.ptr[i];

        if (!http_is_letter(byte) && !http_is_digit(byte) && byte != '-' &&
            !text_contains(TEXT("!#$%&'*+.^_`|~"), byte))
            return false;
    }
    return text.len > 0;
}

size_t http_value_span(struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.ptr[i];

        if ((byte < 0x20 && byte != '\t') || byte == 0x7f)
            return i;
    }
    return text.len;
}

bool http_list_has(struct text list, struct text item)
{
    while (list.ptr) {
        if (text_equal_nocase(text_trim(text_split(&list, ',')), item))
            return true;
    }
    return false;
}
