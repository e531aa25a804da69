"""Standard test problems, all minimised. A dimension is (low, high) of floats or of integers, or a list of choices."""
from math import cos, e, exp, pi, prod, sin, sqrt


def off_centre(function):
    """Many of them have their minimum in the middle of the box, where a search may well look first."""
    return lambda *x: function(*(v - 0.37 * (i % 3 + 1) * (-1) ** i for i, v in enumerate(x)))


def hartmann3(*x):
    a = [(3, 10, 30), (0.1, 10, 35), (3, 10, 30), (0.1, 10, 35)]
    p = [(0.3689, 0.117, 0.2673), (0.4699, 0.4387, 0.747), (0.1091, 0.8732, 0.5547), (0.0381, 0.5743, 0.8828)]
    wells = (exp(-sum(s * (v - c) ** 2 for s, v, c in zip(scale, x, centre))) for scale, centre in zip(a, p))
    return -sum(depth * well for depth, well in zip((1, 1.2, 3, 3.2), wells))


def branin(x, y):
    return (y - 5.1 / (4 * pi**2) * x**2 + 5 / pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10


def camel(x, y):
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def beale(x, y):
    return sum((c - x + x * y**n) ** 2 for n, c in ((1, 1.5), (2, 2.25), (3, 2.625)))


def rosenbrock(*x):
    return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:]))


def ackley(*x):
    return 20 + e - 20 * exp(-0.2 * sqrt(sum(v * v for v in x) / len(x))) - exp(sum(cos(2 * pi * v) for v in x) / len(x))


def salomon(*x):
    radius = sqrt(sum(v * v for v in x))
    return 1 - cos(2 * pi * radius) + 0.1 * radius


def powell(a, b, c, d):
    return (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4


def eggholder(x, y):
    return -(y + 47) * sin(sqrt(abs(x / 2 + y + 47))) - x * sin(sqrt(abs(x - y - 47)))


def pressure_vessel(shell, head, radius, length):
    shell, head = shell / 16, head / 16
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
    volume = pi * radius**2 * (length + 4 / 3 * radius)
    return cost + 1e5 * sum(max(0, it) for it in (0.0193 * radius - shell, 0.00954 * radius - head, 1 - volume / 1296000))


def two_functions(first, second, x, y):
    parts = {"rosenbrock": rosenbrock(2 * x, 2 * y) / 300, "camel": camel(2 * x, 2 * y) / 10, "beale": beale(2 * x, 2 * y) / 50}
    return parts[first] + parts[second]


FUNCTIONS = ["rosenbrock", "camel", "beale"]
PROBLEMS = {
    "branin": (branin, [(-5.0, 10.0), (0.0, 15.0)]),
    "eggholder": (eggholder, [(-512.0, 512.0)] * 2),
    "hartmann": (hartmann3, [(0.0, 1.0)] * 3),
    "rastrigin": (off_centre(lambda *x: sum(10 + v * v - 10 * cos(2 * pi * v) for v in x)), [(-5.12, 5.12)] * 3),
    "powell": (off_centre(powell), [(-4.0, 5.0)] * 4),
    "salomon": (off_centre(salomon), [(-20.0, 20.0)] * 4),
    "rosenbrock": (rosenbrock, [(-2.0, 2.0)] * 5),
    "alpine": (off_centre(lambda *x: sum(abs(v * sin(v) + 0.1 * v) for v in x)), [(-10.0, 10.0)] * 5),
    "trid": (lambda *x: sum((v - 1) ** 2 for v in x) - sum(a * b for a, b in zip(x, x[1:])), [(-36.0, 36.0)] * 6),
    "styblinski-tang": (lambda *x: sum(v**4 - 16 * v**2 + 5 * v for v in x) / 2, [(-5.0, 5.0)] * 6),
    "ackley": (off_centre(ackley), [(-15.0, 30.0)] * 8),
    "griewank": (lambda *x: 1 + sum(v * v for v in x) / 4000 - prod(cos(v / sqrt(i)) for i, v in enumerate(x, 1)), [(-200.0, 600.0)] * 10),
    "gear train, integers": (lambda a, b, c, d: (1 / 6.931 - a * b / (c * d)) ** 2, [(12, 60)] * 4),
    "pressure vessel, mixed": (pressure_vessel, [(1, 40), (1, 40), (10.0, 200.0), (10.0, 200.0)]),
    "two functions, categorical": (two_functions, [FUNCTIONS, FUNCTIONS, (-1.0, 1.0), (-1.0, 1.0)]),
    "ackley, categorical": (lambda *x: ackley(*(int(v) for v in x[:5]), x[5] - 0.2), [["-2", "-1", "0", "1", "2"]] * 5 + [(-1.0, 1.0)]),
}
