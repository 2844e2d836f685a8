"""The usual datasets, transforms and classifiers of torchvision."""
