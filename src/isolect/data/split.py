from isolect.data.experiment import partition_dataset as partition_dataset
