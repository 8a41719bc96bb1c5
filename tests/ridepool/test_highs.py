from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csc_array

from dmfg_rllib.ridepool.matching import best_packing


def ours():
    triangle = csc_array(np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 1]]))
    return best_packing(np.array([3.0, 4, 2]), triangle, 0).tolist() == [False, True, False]


def theirs():
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 3)
    x = highs.addIntegral(lb=0, ub=3)
    highs.addConstr(2 * x <= 3)
    highs.maximize(x)
    return highs.getModelStatus() == highspy.HighsModelStatus.kOptimal


def scipys():
    return linprog([-1], [[2]], [3], integrality=1).x.tolist() == [1]


@pytest.mark.parametrize("uses", [(theirs, ours, theirs), (ours, theirs, scipys, ours)])
def test_matching_and_other_uses_of_highs_leave_each_other_alone(uses):
    with ThreadPoolExecutor(1) as unused_thread:
        assert all(unused_thread.submit(use).result() for use in uses)
