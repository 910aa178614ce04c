# Serves the model folder that is mounted at /model, without PyTorch. See docs/deployment.md.
FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements-light.txt constraints.txt ./
RUN python -m venv /opt/seqsmith \
    && /opt/seqsmith/bin/pip install --no-cache-dir -r requirements-light.txt -c constraints.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/seqsmith/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/seqsmith /opt/seqsmith
# Kernels are compiled into /cache on first use, for the processor that runs them. Any --user may write there.
RUN useradd --uid 10001 seqsmith && install -d -m 1777 /cache
ENV PATH=/opt/seqsmith/bin:$PATH SEQSMITH_CACHE=/cache/seqsmith NUMBA_CACHE_DIR=/cache/numba
USER 10001
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["seqsmith", "serve", "--host", "0.0.0.0"]
CMD ["/model"]
