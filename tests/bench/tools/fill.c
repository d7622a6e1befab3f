/* bench-fill: writes `--size` bytes of the pattern that bench-load checks to stdout. */
#include <endian.h>
#include <unistd.h>

#include "tests/bench/tools/common.h"

int main(int argc, char **argv)
{
    static uint64_t words[MIB / 8];
    uint64_t size = 0;
    const struct argument known[] = {{"--size", .number = &size}};

    arguments_parse(argc, argv, known, ARRAY_LEN(known));
    for (uint64_t offset = 0; offset < size; offset += sizeof words) {
        for (size_t i = 0; i < ARRAY_LEN(words); i++)
            words[i] = htole64(pattern_word(offset / 8 + i));
        write_all(STDOUT_FILENO, words, MIN(sizeof words, size - offset));
    }
    return 0;
}
