# No stage has a base image, so this builds with no registry. deploy/build-images gathers its context: each folder is a
# root file system with programs and the libraries that they load.

FROM scratch AS etcd
COPY etcd/ /
COPY --chown=65532:65532 empty/ /var/lib/etcd/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["etcd"]

FROM scratch AS orch
COPY orch/ /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 7646 7647
ENTRYPOINT ["orchd"]

# For agents whose process tasks need something to run.
FROM orch AS busybox
COPY busybox/ /
ENV PATH=/usr/local/bin:/bin
USER 0:0
