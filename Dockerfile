FROM python:3.12-slim AS build
RUN python -m venv /opt/ontick
COPY . /src
RUN /opt/ontick/bin/pip install --no-cache-dir "/src[all]"

FROM python:3.12-slim
COPY --from=build /opt/ontick /opt/ontick
RUN useradd --create-home --uid 10001 ontick && install -d -o ontick -g ontick /data
ENV PATH=/opt/ontick/bin:$PATH PYTHONUNBUFFERED=1
USER ontick
# ontick.toml, modules for --import and the default DuckDB warehouse are looked for here.
WORKDIR /data
ENTRYPOINT ["ontick"]
CMD ["--help"]
