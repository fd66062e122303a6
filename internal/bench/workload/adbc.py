"""Usage: URL FOLDER QUERY...

Writes each query's rows to Parquet on a connection of its own, and prints the seconds, rows and bytes of all.
"""
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi

url, folder, *queries = sys.argv[1:]
paths = [os.path.join(folder, f"adbc{i}.parquet") for i in range(len(queries))]


def export(query, path):
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        batches = cursor.fetch_record_batch()
        with pq.ParquetWriter(path, batches.schema, compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch)


began = time.perf_counter()
with ThreadPoolExecutor(len(queries)) as pool:
    list(pool.map(export, queries, paths))
seconds = time.perf_counter() - began
print(seconds, sum(pq.read_metadata(path).num_rows for path in paths), sum(map(os.path.getsize, paths)))
for path in paths:
    os.remove(path)
