"""An ordinary Django REST Framework API with Simple JWT, in one file. It knows nothing of caches.

Run by itself, it makes its database in the current folder."""
import os

import django
from django.conf import settings

settings.configure(
    SECRET_KEY=os.environ['SHOP_SECRET_KEY'], ALLOWED_HOSTS=['*'], ROOT_URLCONF=__name__,
    DEFAULT_AUTO_FIELD='django.db.models.AutoField',
    INSTALLED_APPS=['django.contrib.auth', 'django.contrib.contenttypes', 'rest_framework'],
    MIDDLEWARE=['django.middleware.security.SecurityMiddleware', 'django.middleware.common.CommonMiddleware'],
    DATABASES={'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'shop.sqlite3'}},
    REST_FRAMEWORK={
        'DEFAULT_AUTHENTICATION_CLASSES': ['rest_framework_simplejwt.authentication.JWTAuthentication'],
        'DEFAULT_PERMISSION_CLASSES': ['rest_framework.permissions.IsAuthenticated'],
        'DEFAULT_PAGINATION_CLASS': 'rest_framework.pagination.PageNumberPagination', 'PAGE_SIZE': 10})
django.setup()

from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.urls import path
from rest_framework import decorators, response, routers, serializers, viewsets
from rest_framework_simplejwt.serializers import TokenObtainPairSerializer
from rest_framework_simplejwt.views import TokenObtainPairView


class Product(models.Model):
    name = models.TextField()
    stock = models.IntegerField(default=50)

    class Meta:
        app_label, ordering = 'shop', ['id']


class Order(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    product = models.ForeignKey(Product, models.CASCADE)

    class Meta:
        app_label, ordering = 'shop', ['id']


class ProductSerializer(serializers.ModelSerializer):
    class Meta:
        model, fields = Product, ['id', 'name']


class OrderSerializer(serializers.ModelSerializer):
    class Meta:
        model, fields = Order, ['id', 'product']


class Products(viewsets.ModelViewSet):
    queryset, serializer_class = Product.objects.all(), ProductSerializer

    @decorators.action(detail=True)
    def stock(self, request, pk):
        return response.Response({'stock': self.get_object().stock})

    @decorators.action(detail=True)
    def price(self, request, pk):
        return response.Response({'price': self.get_object().id * 10, 'tenant': request.user.groups.get().name})


class Orders(viewsets.ModelViewSet):
    serializer_class = OrderSerializer

    def get_queryset(self):
        return Order.objects.filter(user=self.request.user)

    def perform_create(self, serializer):
        order = serializer.save(user=self.request.user)
        Product.objects.filter(id=order.product_id).update(stock=models.F('stock') - 1)


class TokenWithTenant(TokenObtainPairSerializer):
    @classmethod
    def get_token(cls, user):
        token = super().get_token(user)
        token['tenant'] = user.groups.get().name
        return token


router = routers.SimpleRouter()
router.register('products', Products)
router.register('orders', Orders, 'order')
urlpatterns = [path('token/', TokenObtainPairView.as_view(serializer_class=TokenWithTenant)), *router.urls]
application = get_wsgi_application()

if __name__ == '__main__':
    call_command('migrate', verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Product)
        editor.create_model(Order)
    Product.objects.bulk_create(Product(name=f'Product {i}') for i in range(1, 31))
    for name, tenant in [('ann', 'north'), ('bob', 'north'), ('eve', 'south')]:
        User.objects.create_user(name, password=name).groups.add(Group.objects.get_or_create(name=tenant)[0])
