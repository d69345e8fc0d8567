# Build from the project's root: docker build -f docker/Dockerfile -t lsi-spark .
FROM condaforge/miniforge3:24.11.3-2

# torch's CPU build comes first, or pip would bring nearly 3 GB of CUDA libraries with its own.
# conda-forge has none for Python 3.15, and trails the version that constraints.txt pins.
RUN conda create --yes --prefix /opt/env python=3.14 pip pytorch-cpu openjdk=17 procps-ng \
    && conda clean --all --yes
ENV PATH=/opt/env/bin:$PATH JAVA_HOME=/opt/env/lib/jvm

WORKDIR /opt/lsi-spark
COPY . .
RUN sed --in-place /^torch==/d constraints.txt \
    && pip install --no-cache-dir -c constraints.txt ".[spark]" \
    && useradd --create-home --non-unique --uid 1000 spark

USER 1000
WORKDIR /home/spark
ENTRYPOINT ["lsi-spark"]
CMD ["--help"]
