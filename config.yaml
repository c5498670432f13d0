# Settings of the workflow; docs/workflow.md lists them all. To change one for a single run:
#   snakemake results/figures/fig5_mnist.pdf --cores 4 --config scale=smoke

scale: laptop # smoke (for tests), laptop, or paper (wants a GPU)
seeds: [0] # a verdict needs three or more
datasets: [mnist] # of the bare build; also cifar10, celeba, retinopathy, fsdd, pendigits
channels: [ae, vq1, vq32] # compared in Fig. 5 and in the handshake

# overlaps: [0.1, 0.5, 0.9] # otherwise 0.05 to 0.9 on MNIST, and these three on other data
# validation_per_class: 50
# data_folder: ~/data # in place of downloads, like ISOLECT_DATA
# training: {steps: 600, optimiser: muon}
# per_dataset:
#   cifar10: {overlaps: [0.1, 0.9], training: {width: 64}}

# Your own data, networks and channels; use their names above and in targets.
# sources:
#   birds: {path: ~/birds.zip}
# own_networks:
#   mine: my_networks:build # then training: {network: mine}
# own_channels:
#   noisy: my_channels:build_noisy
