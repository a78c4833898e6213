"""The colours of plots and pages."""

# Six of Okabe and Ito's colours for colour-blind readers, then four of Paul Tol's muted ones.
COLORS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#DDCC77", "#882255", "#117733"
