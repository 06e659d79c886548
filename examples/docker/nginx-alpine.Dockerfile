# From the project's root: docker build -f examples/docker/nginx-alpine.Dockerfile .
ARG IMAGE=nginx:stable-alpine

FROM $IMAGE AS build
RUN apk add --no-cache gcc make musl-dev linux-headers openssl-dev pcre2-dev elfutils-dev xz-dev \
    cjson-dev zlib-dev
RUN curl -fsSL "https://nginx.org/download/nginx-$NGINX_VERSION.tar.gz" | tar -xz -C /tmp
COPY . /profiler
RUN /profiler/scripts/build-for-nginx nginx "/tmp/nginx-$NGINX_VERSION" /opt

FROM $IMAGE
RUN apk add --no-cache elfutils xz-libs cjson
COPY --from=build /opt/ngx_http_profiler_module.so /opt/
COPY examples/nginx.conf /etc/nginx/conf.d/profiler.conf
RUN sed -i '1i load_module /opt/ngx_http_profiler_module.so;' /etc/nginx/nginx.conf && nginx -t
