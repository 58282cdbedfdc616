"""The registry of methods, which gives `propagate` its options.

It names classes and does not import them, so that `--help` and a refused setting load no numpy.
"""

METHODS: dict[str, str | type] = {
    "centred": "mdrl_scale.methods.solvers:Centred",
    "harmonic": "mdrl_scale.methods.solvers:Harmonic",
    "spreading": "mdrl_scale.methods.solvers:Spreading",
    "poisson": "mdrl_scale.methods.solvers:Poisson",
    "thesis": "mdrl_scale.methods.solvers:Thesis",
    "prior": "mdrl_scale.methods.solvers:Prior",
    "laplacian": "mdrl_scale.methods.solvers:Laplacian",
    "tikhonov": "mdrl_scale.methods.solvers:Tikhonov",
    "interpolated": "mdrl_scale.methods.solvers:Interpolated",
    "mincut": "mdrl_scale.methods.solvers:Mincut",
    "spectral": "mdrl_scale.methods.solvers:Spectral",
    "boosted": "mdrl_scale.methods.boosted:Boosted",
    "svm": "mdrl_scale.methods.svm:Svm",
    "extra_trees": "mdrl_scale.methods.extra_trees:ExtraTrees",
    "subspace_trees": "mdrl_scale.methods.extra_trees:SubspaceTrees",
    "oblivious_trees": "mdrl_scale.methods.oblivious_trees:ObliviousTrees",
    "kernel_ridge": "mdrl_scale.methods.kernel_ridge:KernelRidge",
    "gradient_boosting": "mdrl_scale.methods.gradient_boosting:GradientBoosting",
    "logistic": "mdrl_scale.methods.logistic:Logistic",
    "discriminant": "mdrl_scale.methods.discriminant:Discriminant",
    "density": "mdrl_scale.methods.density:Density",
    "mixture": "mdrl_scale.methods.mixture:Mixture",
    "soft_mixture": "mdrl_scale.methods.mixture:SoftMixture",
    "ridge": "mdrl_scale.methods.ridge:Ridge",
    "gaussian_process": "mdrl_scale.methods.gaussian_process:GaussianProcess",
}
