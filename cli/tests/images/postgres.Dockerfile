# Stands in for the image `postgres`, where no image can be pulled. `root` holds PostgreSQL's files.
FROM tunefleet-test-base
COPY root /
RUN useradd postgres && install -d -o postgres -m 700 /var/lib/postgresql/data \
    && install -d -o postgres /run/postgresql && ln -s /usr/lib/postgresql/*/bin /opt/bin
USER postgres
ENV PATH=/opt/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/data
CMD ["bash", "-ec", "initdb --no-sync -E UTF8 -A scram-sha-256 --pwfile <(echo \"$POSTGRES_PASSWORD\"); \
    echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf; exec postgres -h '*' -c jit=off"]
