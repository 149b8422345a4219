FROM python:3.15-slim
RUN --mount=target=/source,rw \
    pip install --no-cache-dir --only-binary :all: --constraint /source/constraints.txt /source \
    && useradd --system --uid 10001 dga \
    && install -d -o dga -m 750 /var/lib/dga-monitor
# By default glibc gives each thread its own malloc arena, and each arena retains freed memory.
ENV MALLOC_ARENA_MAX=1
USER dga
ENTRYPOINT ["dga-monitor"]
CMD ["run"]
