"""nginx's tuning for each kind of work, and the words that several benchmarks share."""

NGINX_SENDFILE = "sendfile_max_chunk 1m;"
NGINX_DIRECTIO = (
    NGINX_SENDFILE + "directio 8m; directio_alignment 4k; aio threads; output_buffers 4 512k;"
)


def clients_label(count):
    return "1 client" if count == 1 else f"{count:,} clients"
