import pytest

pytest.register_assert_rewrite("experiment")


@pytest.fixture(scope="module", params=[1, 2, 3], ids="{}-workers".format)
def workers(request):
    return request.param
