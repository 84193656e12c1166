"""Tables 1 and 2 of Benac et al. (2023): each figure's mean and standard deviation over 1,000 datasets."""

POSTERIOR, MLE, CONSTRAINED, EXPERT = "posterior (paper)", "MLE (paper)", "constrained (paper)", "expert"
METRICS = ("deterministic", "stochastic", "within_ball", "q_star")

PUBLISHED: dict[tuple[int, int, str], tuple[tuple[float, float] | None, ...]] = {
    # (ε, episodes, method): the METRICS, with accuracies in percent
    (0, 15, POSTERIOR): ((48, 9), None, None, (142.17, 8.66)),
    (0, 15, MLE): ((67, 1), None, None, (59.75, 51.99)),
    (0, 15, CONSTRAINED): ((100, 0), None, None, (0, 0)),
    (0, 15, EXPERT): (None, None, None, (0, 0)),
    (0, 300, POSTERIOR): ((61, 6), None, None, (99.0, 9.73)),
    (0, 300, MLE): ((83, 7), None, None, (14.75, 6.98)),
    (0, 300, CONSTRAINED): ((100, 0), None, None, (0, 0)),
    (0, 300, EXPERT): (None, None, None, (0, 0)),
    (3, 15, POSTERIOR): ((48, 9), (37, 20), (64, 37), (141.81, 8.92)),
    (3, 15, MLE): ((65, 10), (44, 23), (83, 29), (62.71, 51.32)),
    (3, 15, CONSTRAINED): ((100, 0), (53, 25), (100, 0), (3.56, 0.1)),
    (3, 15, EXPERT): (None, None, None, (3.6, 0)),
    (3, 300, POSTERIOR): ((67, 8), (33, 25), (30, 30), (100.83, 10.45)),
    (3, 300, MLE): ((87, 7), (53, 28), (70, 38), (16.32, 9)),
    (3, 300, CONSTRAINED): ((100, 0), (55, 29), (100, 0), (3.56, 0.25)),
    (3, 300, EXPERT): (None, None, None, (3.6, 0)),
    (4, 15, POSTERIOR): ((53, 9), (34, 15), (81, 18), (143.52, 9.02)),
    (4, 15, MLE): ((71, 11), (38, 16), (87, 17), (65.85, 50.83)),
    (4, 15, CONSTRAINED): ((100, 0), (46, 18), (100, 0), (9.45, 0.03)),
    (4, 15, EXPERT): (None, None, None, (9.4, 0)),
    (4, 300, POSTERIOR): ((81, 7), (31, 17), (38, 20), (101.54, 10.81)),
    (4, 300, MLE): ((92, 6), (52, 20), (77, 25), (20.11, 9.85)),
    (4, 300, CONSTRAINED): ((100, 0), (59, 19), (100, 0), (8.79, 0.6)),
    (4, 300, EXPERT): (None, None, None, (9.4, 0)),
}
