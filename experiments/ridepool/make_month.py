"""Write a CSV of a month's size in the 2015 TLC layout, to time `dmfg city import`.

python experiments/ridepool/make_month.py month.csv DAY.parquet...
"""

from datetime import date, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import typer

HEADER = (
    "VendorID,tpep_pickup_datetime,tpep_dropoff_datetime,passenger_count,trip_distance,"
    "pickup_longitude,pickup_latitude,RateCodeID,store_and_fwd_flag,dropoff_longitude,"
    "dropoff_latitude,payment_type,fare_amount,extra,mta_tax,tip_amount,tolls_amount,"
    "improvement_surcharge,total_amount"
)


def main(
    out: Path, days: list[Path], rows: int = 12_000_000, time_format: str = "%Y-%m-%d %H:%M:%S"
) -> None:
    """Resample the trips of real days into 31 days, with points and times moved a little."""
    rng, count = np.random.default_rng(0), -(-rows // 31)
    options = arrow_csv.WriteOptions(include_header=False, quoting_style="none")
    with out.open("xb") as file:
        file.write(f"{HEADER}\n".encode())
        for number, source in zip(range(31), cycle(map(pq.read_table, days))):
            trips = source.take(rng.integers(len(source), size=count))
            clock = trips["pickup_datetime"].to_numpy().astype("M8[s]").astype(int) % 86_400
            midnight = np.datetime64(date(2015, 1, 1) + timedelta(days=number), "s")
            times = pc.strftime(midnight + clock + rng.integers(60, size=count), time_format)
            columns = dict.fromkeys(HEADER.split(","), pa.repeat("1.5", count))
            columns["tpep_pickup_datetime"] = columns["tpep_dropoff_datetime"] = times
            for name in trips.column_names[1:]:
                columns[name] = trips[name].to_numpy() + rng.normal(0, 0.0004, count)
            arrow_csv.write_csv(pa.table(columns), file, options)


if __name__ == "__main__":
    typer.run(main)
