mod client-libs/php/offload.ini
