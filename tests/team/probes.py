import json

from prometheus_client.parser import text_string_to_metric_families

from tests.providers import request, until


def get(url, route):
    """None once nothing is listening."""
    try:
        status, _, body = request(f"{url}/hotset/{route}")
    except ConnectionError:
        return None
    return status, json.loads(body)


def samples(url, headers=None):
    """By the sample's name, followed by its labels' values in the order of their names."""
    text = request(f"{url}/hotset/metrics", "GET", None, headers)[2].decode()
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def until_closed(url):
    until(lambda: get(url, "health") is None)
