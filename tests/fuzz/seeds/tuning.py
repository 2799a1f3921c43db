"""Tuning files with each setting at the ends of its range, as several editors would save them."""

FILES = [
    "@\nend\n",
    "@\nthreads 1\nl1_bytes 1024\nl2_bytes 1024\ngemv_tile_bytes 1024\ngemm_from_q8_0 2\nend\n",
    "@\nl1_bytes 1073741824\nl2_bytes 1073741824\ngemm_from_q8_0 1024\ngemm_from_q4_k 9\nend\n",
]


def seeds(folder):
    for text in FILES:
        yield text.encode()
        yield text.replace("\n", " \r\n").encode("utf-8-sig")
