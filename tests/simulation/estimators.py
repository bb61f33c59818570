"""Unfitted estimators for the simulations, by the name that the benchmark tables show."""

from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV


def _create_neighbor_search(model):
    return GridSearchCV(model, {"n_neighbors": [1, 5, 15]}, cv=3)


REGRESSORS = {
    "linear": linear_model.LinearRegression(),
    "lasso": linear_model.Lasso(alpha=0.05),
    "1-NN": neighbors.KNeighborsRegressor(1),
    "20-NN": neighbors.KNeighborsRegressor(20),
    "shallow tree": tree.DecisionTreeRegressor(max_depth=3),
    "deep tree": tree.DecisionTreeRegressor(),
    "forest": ensemble.RandomForestRegressor(15, max_features=0.5),
    "boosting": ensemble.GradientBoostingRegressor(n_estimators=25, learning_rate=0.2),
    "SVM": svm.SVR(),
    "network": neural_network.MLPRegressor(
        hidden_layer_sizes=8, solver="lbfgs", alpha=1, max_iter=40
    ),
    "grid search": _create_neighbor_search(neighbors.KNeighborsRegressor()),
    "ridge": linear_model.Ridge(alpha=30),
}
CLASSIFIERS = {
    "linear": linear_model.LogisticRegression(C=100),
    "lasso": linear_model.SGDClassifier(loss="log_loss", penalty="l1", alpha=0.01),
    "1-NN": neighbors.KNeighborsClassifier(1),
    "20-NN": neighbors.KNeighborsClassifier(20),
    "shallow tree": tree.DecisionTreeClassifier(max_depth=3),
    "deep tree": tree.DecisionTreeClassifier(),
    "forest": ensemble.RandomForestClassifier(15),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=25, learning_rate=0.2),
    "SVM": svm.SVC(),
    "network": neural_network.MLPClassifier(
        hidden_layer_sizes=8, solver="lbfgs", alpha=1, max_iter=40
    ),
    "grid search": _create_neighbor_search(neighbors.KNeighborsClassifier()),
    "ridge": linear_model.LogisticRegression(C=0.1),
}
#: Classifiers for the losses on probabilities.
PROBABILISTIC_CLASSIFIERS = {
    "linear": CLASSIFIERS["linear"],
    "5-NN": neighbors.KNeighborsClassifier(5),
    "shallow tree": tree.DecisionTreeClassifier(max_depth=3, min_samples_leaf=10),
    "network": CLASSIFIERS["network"],
}
#: Regressors that predict positive values from positive targets, as the deviances require.
POSITIVE_REGRESSORS = {
    "20-NN": REGRESSORS["20-NN"],
    "shallow tree": tree.DecisionTreeRegressor(max_depth=3, min_samples_leaf=10),
    "forest": ensemble.RandomForestRegressor(15, min_samples_leaf=5),
}
LINEAR_REGRESSORS = {
    "least squares": REGRESSORS["linear"],
    "ridge": linear_model.Ridge(),
    "lasso": REGRESSORS["lasso"],
}
LINEAR_CLASSIFIERS = {
    "LDA": LinearDiscriminantAnalysis(),
    "logistic": linear_model.LogisticRegression(),
    "linear SVM": svm.SVC(kernel="linear"),
}
