# Hosts that boot systemd and serve PHP through nginx and a stock FPM pool, each with offloadd
# installed in its own way.
ARG BASE_IMAGE

FROM ${BASE_IMAGE} AS host
RUN rm -f /usr/sbin/policy-rc.d && apt-get update && apt-get install -y --no-install-recommends \
    systemd-sysv procps nginx-light php-fpm gunicorn python3-flask python3-msgpack logrotate git \
    gcc libc6-dev make cmake pkg-config
COPY site.conf /etc/nginx/sites-enabled/default
STOPSIGNAL SIGRTMIN+3
CMD ["/lib/systemd/systemd"]

FROM host AS from-source
COPY origin.git /origin.git
RUN git clone file:///origin.git /checkout && cd /checkout && ./run build \
    && cmake --install build && ldconfig && cd / && rm -rf /checkout /origin.git
