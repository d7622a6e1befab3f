/* archive_send.c: the bytes at an offset of an archive: rendered records, or a member's data. */
#include "offloadd/source/archive.h"

static void open_off_loop(struct disk_job *job)
{
    struct archive *archive = CONTAINER_OF(job, struct archive, opening.job);
    struct member_opening *opening = &archive->opening;

    opening->result = archive_open_member(archive, opening->member, true, &opening->file);
}

static void opened_off_loop(struct disk_job *job)
{
    struct archive *archive = CONTAINER_OF(job, struct archive, opening.job);

    if (!archive_job_returned(archive))
        return;
    archive->opening.running = false;
    archive->failed |= archive->opening.result == SUPPLY_FAILED;
    task_schedule(archive->task);
}

/* The sender asks for the same member until it gets it, so what a job opened is the right one. */
static enum supply open_for_sending(struct archive *archive, size_t member)
{
    struct member_opening *opening = &archive->opening;

    if (opening->running)
        return SUPPLY_WAIT_DISK;
    if (opening->result == SUPPLY_RETRY) {
        opening->result = SUPPLY_READY;
        return SUPPLY_RETRY;
    }

    enum supply supply = opening->file.fd >= 0
                             ? SUPPLY_READY
                             : archive_open_member(archive, member, false, &opening->file);
    if (supply == SUPPLY_WAIT_DISK) {
        opening->job = (struct disk_job){.work = open_off_loop, .done = opened_off_loop};
        opening->member = member;
        opening->running = archive_submit(archive, &opening->job, member);
        return opening->running ? SUPPLY_WAIT_DISK : SUPPLY_RETRY;
    }
    if (supply != SUPPLY_READY)
        return supply;

    archive->reader = reader_create(&opening->file, &archive->policy);
    if (!archive->reader)
        return SUPPLY_RETRY;
    opening->file.fd = -1;
    archive->reading = member;
    return SUPPLY_READY;
}

/* Nothing may follow a member's last byte until it is known not to have changed on the way. */
static enum supply check_member_in_hand(struct archive *archive, struct zip_part next)
{
    if (archive->reading == SIZE_MAX)
        return SUPPLY_READY;
    if (!archive->reader) { /* after a takeover */
        enum supply supply = open_for_sending(archive, archive->reading);
        if (supply != SUPPLY_READY)
            return supply;
    }
    if (!archive_member_is_unchanged(archive, archive->reading, reader_fd(archive->reader), false))
        return SUPPLY_FAILED;

    if (next.kind != ZIP_DATA || next.member != archive->reading) {
        reader_close(archive->reader);
        archive->reader = NULL;
        archive->reading = SIZE_MAX;
    }
    return SUPPLY_READY;
}

static bool lacks_checksum(const struct zip *zip, struct zip_part part)
{
    return (part.kind == ZIP_DESCRIPTOR || part.kind == ZIP_CENTRAL) &&
           !zip->entries[part.member].has_crc32;
}

/* Records are tiny, so those in a row share a write. */
static void render_records(const struct zip *zip, struct zip_part part, uint64_t offset,
                           uint64_t left, struct piece *piece)
{
    static _Thread_local char records[PIECE_SMALL + ZIP_RECORD_MAX];
    uint64_t start = part.at, end;

    do {
        zip_render(zip, part, records + (part.at - start));
        end = part.at + part.size;
        if (end - offset >= left || end - start > PIECE_SMALL || end == zip->size)
            break;
        part = zip_locate(zip, end);
    } while (part.kind != ZIP_DATA && !lacks_checksum(zip, part));

    *piece = (struct piece){.data = records + (offset - start), .length = MIN(left, end - offset)};
}

static enum supply member_data(struct archive *archive, struct zip_part part, uint64_t offset,
                               uint64_t left, struct piece *piece)
{
    const struct wire_member *member = &archive->zip.members[part.member];
    uint64_t within = offset - part.at, wanted = MIN(left, part.size - within);

    if (!zip_member_is_file(member)) {
        *piece = (struct piece){.data = member->data.ptr + within, .length = wanted};
        return SUPPLY_READY;
    }

    enum supply supply = archive->reader ? SUPPLY_READY : open_for_sending(archive, part.member);
    if (supply != SUPPLY_READY)
        return supply;
    return reader_next(archive->reader, archive->task, within, wanted, piece);
}

enum supply archive_next(struct source *source, struct task *task, uint64_t offset, uint64_t left,
                         struct piece *piece)
{
    struct archive *archive = CONTAINER_OF(source, struct archive, source);

    archive->task = task;
    if (archive->failed || !archive->laid_out || offset >= archive->zip.size)
        return SUPPLY_FAILED;

    struct zip_part part = zip_locate(&archive->zip, offset);
    enum supply supply = check_member_in_hand(archive, part);
    if (supply != SUPPLY_READY)
        return supply;
    if (lacks_checksum(&archive->zip, part))
        return archive_checksum_await(archive, part.member);

    if (part.kind != ZIP_DATA) {
        render_records(&archive->zip, part, offset, left, piece);
        return SUPPLY_READY;
    }
    archive_checksum_ahead(archive, part.member, offset, offset + left);
    return member_data(archive, part, offset, left, piece);
}
