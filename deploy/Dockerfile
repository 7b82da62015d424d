# From the top of the repository: docker build -f deploy/Dockerfile -t distrep .
# PyAV's wheel holds GPL codecs, which matters if you pass the image on.
FROM python:3.13-slim

ARG EXTRAS=s3,kubernetes
COPY pyproject.toml README.md /source/
COPY distrep /source/distrep
RUN pip install --no-cache-dir "/source[${EXTRAS}]" && rm -r /source

# Any user can run the image, so what is cached goes where any user can write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /tmp
CMD ["distrep", "--help"]
