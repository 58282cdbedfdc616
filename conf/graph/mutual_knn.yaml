name: mutual_knn
