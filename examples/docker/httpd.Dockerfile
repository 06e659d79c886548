# From the project's root: docker build -f examples/docker/httpd.Dockerfile .
ARG IMAGE=httpd:2.4

FROM $IMAGE AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc make libc6-dev \
    libaprutil1-dev libdw-dev libelf-dev liblzma-dev libcjson-dev zlib1g-dev
COPY . /profiler
RUN make -C /profiler install-httpd BUILD=/tmp/build HTTPD_MODULE_DIR=/opt

FROM $IMAGE
RUN apt-get update && apt-get install -y --no-install-recommends libdw1 libcjson1 curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/mod_profiler.so /opt/
COPY examples/httpd.conf conf/extra/profiler.conf
RUN printf '%s\n' 'LoadModule profiler_module /opt/mod_profiler.so' \
    'Include conf/extra/profiler.conf' >>conf/httpd.conf && httpd -t
