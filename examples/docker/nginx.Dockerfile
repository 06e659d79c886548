# From the project's root: docker build -f examples/docker/nginx.Dockerfile .
ARG IMAGE=nginx:stable

FROM $IMAGE AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc make libc6-dev libssl-dev \
    libpcre2-dev libdw-dev libelf-dev liblzma-dev libcjson-dev zlib1g-dev
RUN curl -fsSL "https://nginx.org/download/nginx-$NGINX_VERSION.tar.gz" | tar -xz -C /tmp
COPY . /profiler
RUN /profiler/scripts/build-for-nginx nginx "/tmp/nginx-$NGINX_VERSION" /opt

FROM $IMAGE
RUN apt-get update && apt-get install -y --no-install-recommends libdw1 libcjson1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ngx_http_profiler_module.so /opt/
COPY examples/nginx.conf /etc/nginx/conf.d/profiler.conf
RUN sed -i '1i load_module /opt/ngx_http_profiler_module.so;' /etc/nginx/nginx.conf && nginx -t
