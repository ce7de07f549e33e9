# docker build -t toolrail .
# docker run -p 127.0.0.1:8000:8000 -e TOOLRAIL_TOKEN -v ./contracts:/tools:ro -v toolrail:/data \
#     --stop-timeout 60 toolrail

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/toolrail \
    && /opt/toolrail/bin/pip install --no-cache-dir ".[server,postgres,redis,temporal,rules]"

FROM python:3.11-slim
COPY --from=build /opt/toolrail /opt/toolrail
RUN useradd --uid 10001 --create-home toolrail && install -d -o toolrail /data
ENV PATH=/opt/toolrail/bin:$PATH
USER 10001
# The default store, toolrail.db, is made here.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["toolrail", "serve", "--host", "0.0.0.0"]
CMD ["/tools"]
