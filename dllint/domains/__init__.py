"""What the analysis tracks, whichever library made it: arrays, images, pipelines, models, loaders."""
