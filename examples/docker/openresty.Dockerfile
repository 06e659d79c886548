# From the project's root: docker build -f examples/docker/openresty.Dockerfile .
ARG IMAGE=openresty/openresty:bookworm

FROM $IMAGE AS build
RUN apt-get update && apt-get install -y --no-install-recommends curl gcc make libc6-dev \
    libssl-dev libpcre2-dev libdw-dev libelf-dev liblzma-dev libcjson-dev zlib1g-dev
RUN version=$(openresty -v 2>&1 | sed 's|.*/||') \
    && curl -fsSL "https://openresty.org/download/openresty-$version.tar.gz" | tar -xz -C /tmp
COPY . /profiler
RUN /profiler/scripts/build-for-nginx openresty /tmp/openresty-*/bundle/nginx-[0-9]*/ /opt

FROM $IMAGE
RUN apt-get update && apt-get install -y --no-install-recommends libdw1 libcjson1 curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ngx_http_profiler_module.so /opt/
COPY examples/nginx.conf /etc/nginx/conf.d/profiler.conf
RUN sed -i '1i load_module /opt/ngx_http_profiler_module.so;' \
    /usr/local/openresty/nginx/conf/nginx.conf && openresty -t
