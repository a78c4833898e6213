"""One declaration for each SQL function. To add a function, add its module and list it here."""

from duckclust.functions.cluster_profile import CLUSTER_PROFILE
from duckclust.functions.cluster_quality import CLUSTER_QUALITY
from duckclust.functions.kmeans import KMEANS
from duckclust.functions.lda import LDA
from duckclust.functions.regress import REGRESS
from duckclust.functions.sample_wages import SAMPLE_WAGES
from duckclust.functions.silhouette import SILHOUETTE
from duckclust.functions.standardize import STANDARDIZE

SECTIONS = {
    "Cluster": (KMEANS,),
    "Judge": (SILHOUETTE, CLUSTER_QUALITY),
    "Prepare": (STANDARDIZE, LDA, SAMPLE_WAGES),
    "Explain": (REGRESS, CLUSTER_PROFILE),
}
FUNCTIONS = tuple(function for section in SECTIONS.values() for function in section)
