# Any Debian-based image with Python 3.14. CUDA needs no special base: torch's wheels
# carry its libraries, and the NVIDIA container toolkit brings the driver.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS build
# cpu, cuda, or train (which runs on either)
ARG DEVICE=cpu
WORKDIR /source
COPY requirements/ requirements/
RUN python3 -m venv /opt/riceleaf \
    && if [ "$DEVICE" = cpu ]; then pins=base; else pins="$DEVICE"; fi \
    && /opt/riceleaf/bin/pip install --no-cache-dir --requirement "requirements/$pins.txt"
COPY pyproject.toml README.md LICENSE ./
COPY models/ models/
COPY riceleaf/ riceleaf/
COPY service/ service/
COPY training/ training/
# OpenVINO runs on the CPU only, so its plugins for Intel's GPUs and NPUs are dropped.
RUN /opt/riceleaf/bin/pip install --no-cache-dir --no-deps . \
    && rm -r /opt/riceleaf/lib/python3*/site-packages/openvino/include \
    && find /opt/riceleaf/lib -name 'libopenvino_intel_[gn]pu*' -delete \
    && /opt/riceleaf/bin/pip uninstall --yes pip

FROM ${BASE_IMAGE}
COPY --from=build /opt/riceleaf /opt/riceleaf
# Inside a container the service must listen on every interface; publish the port on loopback.
ENV PATH=/opt/riceleaf/bin:$PATH \
    HOME=/tmp \
    USER=riceleaf \
    RICELEAF_HOST=0.0.0.0 \
    RICELEAF_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python3", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['RICELEAF_PORT'])); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["riceleaf"]
CMD ["serve"]
