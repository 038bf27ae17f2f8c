FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /src
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/foureyes uv sync --locked --no-dev --all-extras --no-editable --compile-bytecode

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home foureyes \
    && install --directory --owner foureyes --mode 0700 /var/lib/foureyes
COPY --from=build /opt/foureyes /opt/foureyes
ENV PATH=/opt/foureyes/bin:$PATH FOUREYES_HOME=/var/lib/foureyes FOUREYES_HOST=0.0.0.0
USER 10001
VOLUME /var/lib/foureyes
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["foureyes"]
CMD ["serve"]
