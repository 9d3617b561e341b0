FROM python:3.12-slim AS build
RUN python -m venv /opt/ontick
COPY . /src
RUN /opt/ontick/bin/pip install --no-cache-dir "/src[all]"

FROM python:3.12-slim
# The fonts of PDF and PNG reports, so that a worker never has to fetch them. Only the sans are used.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-noto-core fonts-noto-cjk fonts-noto-color-emoji \
    && rm -rf /var/lib/apt/lists/* /usr/share/fonts/opentype/noto/NotoSerifCJK*
COPY --from=build /opt/ontick /opt/ontick
RUN useradd --create-home --uid 10001 ontick && install -d -o ontick -g ontick /data
ENV PATH=/opt/ontick/bin:$PATH PYTHONUNBUFFERED=1
USER ontick
# ontick.toml, modules for --import and the default DuckDB warehouse are looked for here.
WORKDIR /data
ENTRYPOINT ["ontick"]
CMD ["--help"]
